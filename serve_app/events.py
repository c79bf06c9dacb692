"""What a service yields: any number of other events, then exactly one `Done` or `Failed`."""

from typing import Any, Literal

from msgspec import Struct

FinishReason = Literal["stop", "length", "content_filter", "tool_calls", "step_limit"]
# With these the model did not get to the end of its reply.
CUT_SHORT: tuple[FinishReason, ...] = ("length", "content_filter")
ErrorCode = Literal[
    "invalid-request",
    "unauthorized",
    "forbidden",
    "not-found",
    "too-large",
    "rate-limited",
    "internal",
    "provider",
    "unavailable",
    "timeout",
    "cancelled",
]


class _Event(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Started(_Event, frozen=True):
    """Names the model that answers. It comes just before that model's first output.

    With `whole` the model cannot stream, and its answer follows at once.
    """

    model: str
    whole: bool = False


class Text(_Event, frozen=True):
    """The next piece of the answer."""

    text: str


class Reasoning(_Event, frozen=True):
    """The next piece of the model's reasoning, which is no part of the answer."""

    text: str


class ToolCall(_Event, frozen=True):
    """The model asks for a tool. `arguments` is JSON text as the model wrote it, so maybe broken.

    `state` is what the provider needs to see again with this call in a later turn.
    """

    id: str
    name: str
    arguments: str
    state: str | None = None


class Thought(_Event, frozen=True):
    """The next piece of an agent's thought. The last piece of each has `last`, and may be empty."""

    text: str
    last: bool = False


class Action(_Event, frozen=True):
    """An agent calls a tool."""

    tool: str
    arguments: dict[str, Any]


class Observation(_Event, frozen=True):
    """The next piece of a tool's output. The last piece of each has `last`, and may be empty."""

    text: str
    last: bool = False


class Progress(_Event, frozen=True):
    """What the service is doing, in words for a person."""

    message: str


class Source(Struct, frozen=True, omit_defaults=True):
    """A passage of a stored document."""

    document_id: str
    title: str
    text: str
    score: float
    page: int | None = None

    @property
    def place(self) -> str:
        """Where the passage is from, in words for a person."""
        page = "" if self.page is None else f", page {self.page}"
        return f"{self.title} ({self.document_id}{page})".lstrip()


class Hop(Struct, frozen=True):
    """A step of graph retrieval, by an entity. Sources count from 1, and 0 is the question."""

    origin: int
    entity: str
    target: int


class Triple(Struct, frozen=True):
    """A statement of the graph, with the number of the source that it came from."""

    s: str
    p: str
    o: str
    source: int


class Sources(_Event, frozen=True):
    """The passages that the model was given, best first. A citation [1] is the first."""

    sources: tuple[Source, ...]
    path: tuple[Hop, ...] = ()
    triples: tuple[Triple, ...] = ()


class Result(_Event, frozen=True):
    """A whole JSON value, from a call whose answer is not text."""

    value: Any


class Spent(_Event, frozen=True):
    """Tokens of a model call that the ending will not count. The gateway books them."""

    model: str | None
    in_token: int
    out_token: int
    estimated: bool = False


class Done(_Event, frozen=True):
    """The stream is complete. A count that the provider did not report is None."""

    finish_reason: FinishReason = "stop"
    model: str | None = None
    in_token: int | None = None
    out_token: int | None = None


class Failed(_Event, frozen=True):
    """The stream broke off, and any text before this is incomplete.

    `retry_after` is the seconds to wait before trying again, where they are known.
    """

    code: ErrorCode
    message: str
    retryable: bool = False
    retry_after: float | None = None


Ending = Done | Failed
AgentStep = Thought | Action | Observation
Output = Text | Reasoning | ToolCall | Result
Event = Started | Output | AgentStep | Progress | Sources | Spent | Ending
