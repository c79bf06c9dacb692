"""The shapes of replies. The server writes plain dicts, which the tests hold to these."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from serve_app.events import ErrorCode, FinishReason, Hop, Triple


def _doc(words: str) -> Meta:
    return Meta(description=words)


class Error(Struct):
    type: Annotated[str, _doc("TrustGraph's name for the service's errors")]
    code: ErrorCode
    message: str
    retryable: bool
    retry_after: Annotated[float, _doc("Seconds to wait")] | UnsetType = UNSET


class Failure(Struct):
    error: Error
    end_of_stream: Literal[True]


class Passage(Struct):
    document_id: str
    uri: Annotated[str, _doc("The same as `document_id`")]
    title: str
    text: str
    score: float
    page: int | UnsetType = UNSET


class ToolCall(Struct):
    id: str
    name: str
    arguments: Annotated[str, _doc("JSON text as the model wrote it, so maybe broken")]
    state: Annotated[str, _doc("Send it back with the call")] | UnsetType = UNSET


class Reply(Struct):
    """The whole answer, or with `streaming` its next piece."""

    end_of_stream: Annotated[bool, _doc("True on the last message, and only there")]
    response: Annotated[str, _doc("The next text, maybe empty")] | UnsetType = UNSET
    model: str | UnsetType = UNSET
    reasoning: str | UnsetType = UNSET
    progress: Annotated[str, _doc("What the service is doing")] | UnsetType = UNSET
    tool_calls: list[ToolCall] | UnsetType = UNSET
    finish_reason: FinishReason | UnsetType = UNSET
    in_token: int | UnsetType = UNSET
    out_token: int | UnsetType = UNSET
    error: Annotated[Error, _doc("Any text before it is incomplete")] | UnsetType = UNSET


class PromptReply(Reply):
    text: Annotated[str, _doc("The same as `response`")] | UnsetType = UNSET
    object: Annotated[str, _doc("A JSON template's result, as JSON text")] | UnsetType = UNSET


class _WithSources(Reply):
    sources: Annotated[list[Passage], _doc("A citation [1] is the first")] | UnsetType = UNSET
    path: list[Hop] | UnsetType = UNSET
    triples: list[Triple] | UnsetType = UNSET


class RagReply(_WithSources):
    chunk: Annotated[str, _doc("The same as `response`")] | UnsetType = UNSET
    sequence: Annotated[int, _doc("The message's number, from 0")] | UnsetType = UNSET
    message_type: Literal["chunk"] | UnsetType = UNSET
    end_of_session: bool | UnsetType = UNSET


_Step = Literal["thought", "action", "observation", "answer", "error"]


class AgentReply(_WithSources):
    answer: Annotated[str, _doc("The whole answer, without `streaming`")] | UnsetType = UNSET
    chunk_type: _Step | UnsetType = UNSET
    message_type: _Step | UnsetType = UNSET
    content: Annotated[str, _doc("The step's next text, or a tool's name")] | UnsetType = UNSET
    arguments: Annotated[dict[str, Any], _doc("An action's")] | UnsetType = UNSET
    end_of_message: Annotated[bool, _doc("The last piece of a step")] | UnsetType = UNSET
    end_of_dialog: bool | UnsetType = UNSET


class TaskMessage(_WithSources):
    """With `streaming`, the last message has the usual reply as its `result`."""

    result: Any | UnsetType = UNSET


class TrustGraphReply(Struct):
    """Its other keys are TrustGraph's, and depend on the operation."""

    end_of_stream: bool
    error: Error | UnsetType = UNSET


class Found(Struct):
    results: Annotated[list[Passage], _doc("Best first")]
    path: list[Hop] | UnsetType = UNSET
    triples: list[Triple] | UnsetType = UNSET


class StoredDocument(Struct):
    document_id: str
    status: Literal["added", "replaced", "unchanged"]
    passages: int
    warnings: Annotated[list[str], _doc("What of the file could not be read")] | UnsetType = UNSET


class Stored(Struct):
    documents: list[StoredDocument]


class Document(Struct):
    document_id: str
    title: str
    passages: int


class Documents(Struct):
    documents: list[Document]


class Collection(Struct):
    name: str
    documents: int
    passages: int


class Collections(Struct):
    collections: list[Collection]


class Deleted(Struct):
    deleted: Annotated[int, _doc("How many documents")]


class Model(Struct):
    name: Annotated[str, _doc("What a request's `model` takes")]
    id: str
    default: bool


class Models(Struct):
    models: list[Model]


class Replica(Struct):
    id: str
    state: str
    node: str | None
    pid: int | None
    open_streams: Annotated[int | None, _doc("Null if the replica did not answer")]


class Service(Struct):
    name: str
    state: str
    replicas: list[Replica]


class Status(Struct):
    services: list[Service]


class Health(Struct):
    status: Literal["ok"]


class Use(Struct):
    """The operator has no `key` and no `workspace`."""

    workspace: str | None
    key: str | None
    name: str
    model: str
    requests: int
    cancelled: int
    in_tokens: int
    out_tokens: int
    estimated_tokens: Annotated[int, _doc("The part of those that no provider reported")]


class Usage(Struct):
    usage: list[Use]
