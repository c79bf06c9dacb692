"""What each service is asked, and by whom."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from serve_app.errors import HeadwaterError, describe
from serve_app.observability.scope import given_traceparent, new_request_id

DEFAULT_WORKSPACE = "default"


def _not_blank(question: str) -> str:
    if not question.strip():
        raise ValueError("the question is empty")
    return question


Name = Annotated[str, Field(min_length=1, max_length=200)]
Query = Annotated[str, Field(max_length=100_000), AfterValidator(_not_blank)]
Texts = Annotated[list[str], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def removes(self) -> bool:
        """Then a second try would say `not-found`, or remove what was stored in between."""
        return False

    @classmethod
    def checked(cls, fields: object) -> Self:
        """Raises HeadwaterError, which names each bad field."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise HeadwaterError("invalid-request", describe(error)) from None


class Caller(Request):
    """Travels beside a request through every service that works on it."""

    workspace: Name = DEFAULT_WORKSPACE
    request_id: str = Field(default_factory=new_request_id)
    traceparent: str | None = Field(default_factory=given_traceparent)


class Guest(Caller):
    """Has documents of its own, and the default workspace's templates, tools and flows."""


def config_owner(caller: Caller) -> str:
    """The workspace whose templates, tools and flows the caller has."""
    return DEFAULT_WORKSPACE if isinstance(caller, Guest) else caller.workspace


class Tool(Request):
    """A function that the model may ask for. `parameters` is a JSON Schema."""

    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    strict: bool = False


class PastCall(Request):
    """A `ToolCall` event, as part of a conversation."""

    id: str
    name: str
    arguments: str = "{}"
    state: str | None = None


class Message(Request):
    role: Literal["system", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(lambda text: "" if text is None else text)] = ""
    tool_calls: list[PastCall] = []
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant message has tool_calls")
        if bool(self.tool_call_id) != (self.role == "tool"):
            raise ValueError("a tool message, and no other, has a tool_call_id")
        return self


class ModelRequest(Request):
    """The choice of model and its parameters. What is None is left to the provider."""

    model: str | None = None
    temperature: float | None = Field(None, ge=0, allow_inf_nan=False)
    top_p: float | None = Field(None, ge=0, le=1)
    max_tokens: int | None = Field(None, gt=0)
    stop: Texts | None = None

    def model_settings(self) -> dict[str, Any]:
        """These fields alone, to hand on to the next service."""
        return {name: getattr(self, name) for name in ModelRequest.model_fields}


class ChatRequest(ModelRequest):
    messages: list[Message] = []
    json_schema: dict[str, Any] | None = None
    strict_schema: bool = False
    tools: list[Tool] = []
    tool_choice: Literal["auto", "none", "required"] | None = None


class LlmRequest(ChatRequest):
    """Either a prompt or a conversation, after an optional system text."""

    system: str = ""
    prompt: str = ""
    fallback: bool = True

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if bool(self.prompt) == bool(self.messages):
            raise ValueError("give either prompt or messages")
        return self

    def conversation(self) -> list[Message]:
        system = [Message(role="system", content=self.system)] if self.system else []
        return system + (self.messages or [Message(role="user", content=self.prompt)])


class PromptRequest(ChatRequest):
    """`earlier` are turns that go before the filled-in template, and `messages` follow it."""

    id: Name
    earlier: list[Message] = []
    variables: dict[str, Any] = {}


class DocumentRagRequest(ModelRequest):
    """`messages` are the turns before this question."""

    query: Query
    messages: list[Message] = []
    collection: Name = "default"
    doc_limit: int = Field(20, gt=0, le=1000)


class GraphRagRequest(DocumentRagRequest):
    entity_limit: int = Field(50, gt=0, le=10_000)
    triple_limit: int = Field(30, gt=0, le=10_000)
    max_subgraph_size: int = Field(150, gt=0, le=100_000)
    max_path_length: int = Field(2, gt=0, le=100)


class SearchRequest(Request):
    """Retrieval alone, from either RAG service."""

    query: Query
    collection: Name = "default"
    limit: int = Field(10, gt=0, le=1000)


class PastStep(Request):
    model_config = ConfigDict(extra="ignore")

    thought: str | None = None
    action: str | None = None
    arguments: dict[str, Any] | None = None
    observation: str | None = None


class AgentRequest(ModelRequest):
    """`messages` are the turns before this question, and `history` the steps taken on it."""

    question: Query
    messages: list[Message] = []
    history: list[PastStep] = []
    state: str | None = None
    group: Texts = ["default"]
    collection: Name = "default"


class IngestRequest(Request):
    """One file. The ending of `filename` gives its format."""

    document_id: Annotated[str, Field(min_length=1, max_length=4096)]
    filename: str
    content: bytes
    collection: Name = "default"
    graph: Literal["fast", "llm"] = "fast"


class ListRequest(Request):
    """The documents of a collection, or with none the collections."""

    collection: Name | None = None


class DeleteRequest(Request):
    """One document, or with None the whole collection."""

    collection: Name
    document_id: str | None

    @property
    def removes(self) -> bool:
        return True


class LibraryTask(Request):
    """One of the further requests in `serve_app.knowledge.requests`."""


LibraryRequest = IngestRequest | ListRequest | DeleteRequest | LibraryTask
