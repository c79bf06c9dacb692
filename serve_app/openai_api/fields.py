"""The bodies of requests. A field is honoured, changes no answer, or is refused by name."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from serve_app.errors import HeadwaterError
from serve_app.knowledge.requests import Text
from serve_app.openai_api.errors import FieldError
from serve_app.requests import Texts, Tool

MAX_MESSAGES = 10_000
MAX_TOOLS = 1000


class _Part(BaseModel):
    """Clients send a reply back with all its keys, and their own, so unknown ones are skipped."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("must be an object")
        return {key: value for key, value in given.items() if value is not None}


class _Body(_Part):
    model_config = ConfigDict(extra="allow")

    # Fields that no answer depends on, and those that pass only at a value which asks nothing.
    IDLE: ClassVar[frozenset[str]] = frozenset({"user"})
    NEUTRAL: ClassVar[Mapping[str, tuple[Any, ...]]] = {}

    model: str = ""

    @classmethod
    def checked(cls, given: object) -> Self:
        if not isinstance(given, dict):
            raise HeadwaterError("invalid-request", "the request must be a JSON object")
        try:
            body = cls.model_validate(given)
        except ValidationError as error:
            raise _first_problem(error) from None
        for name, value in (body.model_extra or {}).items():
            if name not in cls.IDLE and value not in cls.NEUTRAL.get(name, ()):
                raise FieldError(name[:80], "this server cannot honour it; leave it out")
        return body


def _first_problem(error: ValidationError) -> FieldError:
    problem = error.errors(include_input=False)[0]
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.80}" for key in problem["loc"])
    return FieldError(path[1:], problem["msg"].removeprefix("Value error, "))


class CalledFunction(_Part):
    name: str
    arguments: str = "{}"


class Call(_Part):
    id: str = Field(min_length=1)
    type: Literal["function"] = "function"
    function: CalledFunction


class Turn(_Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Any = ""
    refusal: str = ""
    tool_calls: list[Call] = []
    tool_call_id: str | None = None
    audio: Any = None
    function_call: Any = None


class Function(_Part, Tool):
    model_config = ConfigDict(extra="ignore")


class OfferedTool(_Part):
    type: Literal["function"] = "function"
    function: Function


class Schema(_Part):
    definition: dict[str, Any] = Field(alias="schema")
    description: str = ""
    strict: bool = False


class ResponseFormat(_Part):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: Schema | None = None


class StreamOptions(_Part):
    include_usage: bool = False


class ChatBody(_Body):
    IDLE = _Body.IDLE | {
        "metadata",
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "safety_identifier",
    }
    NEUTRAL: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "n": (1,),
        "presence_penalty": (0,),
        "frequency_penalty": (0,),
        "logit_bias": ({},),
        "logprobs": (False,),
        "top_logprobs": (0,),
        "store": (False,),
        "modalities": (["text"],),
        "service_tier": ("auto", "default"),
        "verbosity": ("medium",),
        "functions": ([],),
    }

    messages: list[Turn] = Field(min_length=1, max_length=MAX_MESSAGES)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    max_tokens: int | None = Field(None, gt=0, lt=2**31)
    max_completion_tokens: int | None = Field(None, gt=0, lt=2**31)
    stop: Texts = []
    tools: list[OfferedTool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Any = None
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat()


class EmbeddingsBody(_Body):
    input: Annotated[list[Annotated[Text, Field(min_length=1)]], Field(max_length=2048)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, given: Any) -> Any:
        match given.get("input"):
            case str(text):
                return given | {"input": [text]}
            case []:
                raise FieldError("input", "give at least one text")
            case [int() | list(), *_]:
                raise FieldError(
                    "input",
                    "send text, since tokens differ from model to model "
                    "(in LangChain, set check_embedding_ctx_length=False)",
                )
        return given
