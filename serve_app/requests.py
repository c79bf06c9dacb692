"""What each service is asked, and by whom."""

from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from serve_app.errors import HeadwaterError, describe

Name = Annotated[str, Field(min_length=1, max_length=200)]
Query = Annotated[str, Field(pattern=r"\S", max_length=100_000)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def checked(cls, fields: object) -> Self:
        """Raises HeadwaterError, which names each bad field."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise HeadwaterError("invalid-request", describe(error)) from None


class Caller(Request):
    """Travels beside a request through every service that works on it."""

    workspace: Name = "default"
    request_id: str = Field(default_factory=lambda: uuid4().hex)


class Message(Request):
    role: Literal["system", "user", "assistant"]
    content: str


class ModelRequest(Request):
    """The choice of model and its parameters. What is None is left to the provider."""

    model: str | None = None
    temperature: float | None = Field(None, ge=0, allow_inf_nan=False)
    max_tokens: int | None = Field(None, gt=0)
    stop: list[str] | None = None

    def model_settings(self) -> dict[str, Any]:
        """These fields alone, to hand on to the next service."""
        return {name: getattr(self, name) for name in ModelRequest.model_fields}


class LlmRequest(ModelRequest):
    """Either a prompt or a conversation, after an optional system text."""

    system: str = ""
    prompt: str = ""
    messages: list[Message] = []
    json_schema: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if bool(self.prompt) == bool(self.messages):
            raise ValueError("give either prompt or messages")
        return self

    def conversation(self) -> list[Message]:
        system = [Message(role="system", content=self.system)] if self.system else []
        return system + (self.messages or [Message(role="user", content=self.prompt)])


class PromptRequest(ModelRequest):
    id: Name
    variables: dict[str, Any] = {}


class DocumentRagRequest(ModelRequest):
    query: Query
    collection: Name = "default"
    doc_limit: int = Field(20, gt=0, le=1000)


class IngestRequest(Request):
    """One file. The ending of `filename` gives its format."""

    document_id: Annotated[str, Field(min_length=1, max_length=4096)]
    filename: str
    content: bytes
    collection: Name = "default"
