"""What can be asked of the server, written once for every way of sending it."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Generic, Literal, NamedTuple, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote, urlencode

from msgspec.structs import asdict

from serve_app.client.endpoint import Endpoint
from serve_app.errors import HeadwaterError
from serve_app.events import ToolCall
from serve_app.limits import MAX_UPLOAD_BYTES

StreamT = TypeVar("StreamT")
EventsT = TypeVar("EventsT")
Mode = Literal["document", "graph"]
Graph = Literal["fast", "llm"]
Reply = Literal["events", "message", "json"]
Messages = Sequence[Mapping[str, Any]]


class ModelOptions(TypedDict, total=False):
    """What is left out, or None, is the server's choice."""

    model: str | None
    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    stop: list[str] | None


class RagOptions(ModelOptions, total=False):
    """`messages` are the turns before this question."""

    messages: Messages | None
    doc_limit: int | None


class GraphOptions(RagOptions, total=False):
    entity_limit: int | None
    triple_limit: int | None
    max_subgraph_size: int | None
    max_path_length: int | None


class AgentOptions(ModelOptions, total=False):
    """`messages` are the turns before this question, and `history` the steps taken on it."""

    messages: Messages | None
    group: list[str] | None
    state: str | None
    history: list[dict[str, Any]] | None


class Call(NamedTuple):
    """A request, and the form of its reply: server-sent events, one such message, or any JSON.

    `timeout` bounds silence. With `strict`, keep-alives count as silence.
    """

    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    reply: Reply
    timeout: float | None
    strict: bool


class ReadOnce(Generic[EventsT]):
    def __init__(self, events: EventsT) -> None:
        self._unread = [events]

    def _take(self) -> EventsT:
        if not self._unread:
            raise RuntimeError("a stream can be read only once")
        # The loop gets the only reference, so the generator closes as soon as the loop is left.
        return self._unread.pop()


class Calls(ABC, Generic[StreamT]):
    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: float | None = 300,
        workspace: str | None = None,
        flow: str | None = None,
        user: str | None = None,
    ) -> None:
        """`url`, `token` and `workspace` default to `HEADWATER_URL` and so on.

        `timeout` bounds the seconds of silence from the server, never the length of an answer.
        `flow` names a stored choice of model and parameters. `user` is a TrustGraph 1.7 user: a
        workspace of its own for documents, with the default one's templates, tools and flows.
        """
        self._endpoint = Endpoint(url, token)
        self._timeout = timeout
        self._streaming, self._strict = True, False
        workspace = workspace or (None if user else os.environ.get("HEADWATER_WORKSPACE"))
        scope = {"workspace": workspace, "flow": flow, "user": user}
        self._scope = {key: name for key, name in scope.items() if name}

    @abstractmethod
    def _stream(self, call: Call) -> StreamT: ...

    def llm(
        self,
        prompt: str | None = None,
        *,
        system: str | None = None,
        messages: Messages | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        tool_choice: Literal["auto", "none", "required"] | None = None,
        schema: Mapping[str, Any] | None = None,
        fallback: bool | None = None,
        **options: Unpack[ModelOptions],
    ) -> StreamT:
        """The model's answer to a prompt, or to messages that each have `role` and `content`."""
        return self._ask(
            "text-completion",
            system=system,
            prompt=prompt,
            messages=messages,
            tools=tools,
            tool_choice=tool_choice,
            schema=schema,
            fallback=fallback,
            **_known(options, ModelOptions),
        )

    def prompt(
        self, id: str, variables: Mapping[str, Any] | None = None, **options: Unpack[ModelOptions]
    ) -> StreamT:
        """The model's answer to a template. A JSON template gives one `Result` and no `Text`."""
        return self._ask("prompt", id=id, variables=variables, **_known(options, ModelOptions))

    def document_rag(
        self, query: str, *, collection: str = "default", **options: Unpack[RagOptions]
    ) -> StreamT:
        """An answer from a collection's documents, with its `Sources`."""
        known = _known(options, RagOptions)
        return self._ask("document-rag", query=query, collection=collection, **known)

    def graph_rag(
        self, query: str, *, collection: str = "default", **options: Unpack[GraphOptions]
    ) -> StreamT:
        """An answer from passages that the collection's graph links, with its `Sources`."""
        known = _known(options, GraphOptions)
        return self._ask("graph-rag", query=query, collection=collection, **known)

    def agent(
        self, question: str, *, collection: str = "default", **options: Unpack[AgentOptions]
    ) -> StreamT:
        """The agent's `Thought`, `Action` and `Observation` events, and then its answer."""
        known = _known(options, AgentOptions)
        return self._ask("agent", question=question, collection=collection, **known)

    def ingest_stream(
        self,
        content: bytes,
        filename: str,
        *,
        document_id: str | None = None,
        collection: str = "default",
        graph: Graph = "fast",
    ) -> StreamT:
        """Stores a file, with `Progress` and then a `Result`. The id defaults to `filename`."""
        if not isinstance(content, bytes | bytearray):
            kind = type(content).__name__
            raise TypeError(f"content must be bytes, not {kind}: encode a text, or read a file")
        if len(content) > MAX_UPLOAD_BYTES:
            raise HeadwaterError("too-large", f"larger than {MAX_UPLOAD_BYTES >> 20} MiB")
        names = {"collection": collection, "id": document_id or filename, "filename": filename}
        return self._resource("POST", "documents", content, graph=graph, **names)

    def _varied(self, timeout: float | None, streaming: bool, user: str | None = None) -> Self:
        """This client, for a call that has a timeout of its own, and maybe a user."""
        varied = copy(self)
        varied._timeout, varied._streaming, varied._strict = timeout, streaming, True
        if user:
            # The server lets a workspace win, and all users would then share its documents.
            scope = {key: name for key, name in self._scope.items() if key != "workspace"}
            varied._scope = scope | {"user": user}
        return varied

    def _resource(self, method: str, path: str, body: bytes = b"", **names: str) -> StreamT:
        query = _query(names | self._scope | {"streaming": "true"})
        return self._send(method, path + query, "application/octet-stream", body, "events")

    def _ask(self, kind: str, **fields: Any) -> StreamT:
        body = _json(_given(fields) | self._scope | {"streaming": self._streaming})
        reply: Reply = "events" if self._streaming else "message"
        return self._send("POST", kind, "application/json", body, reply)

    def _plain(self, method: str, path: str, body: Any, names: Mapping[str, Any]) -> StreamT:
        query = _query(self._scope | _given(names))
        data = b"" if body is None else _json(body)
        return self._send(method, quote(_utf8(path)) + query, "application/json", data, "json")

    def _send(self, method: str, path: str, media: str, body: bytes, reply: Reply) -> StreamT:
        url = f"{self._endpoint.url}/api/v1/{path}"
        accepted = "text/event-stream" if reply == "events" else "application/json"
        headers = self._endpoint.headers | {"Content-Type": media, "Accept": accepted}
        return self._stream(Call(method, url, headers, body, reply, self._timeout, self._strict))


def _known(options: Mapping[str, Any], kind: type) -> Mapping[str, Any]:
    """The server ignores keys that it does not know, so a misspelt one is caught here."""
    if unknown := options.keys() - kind.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return options


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _query(names: Mapping[str, Any]) -> str:
    query = urlencode({key: _utf8(str(name)) for key, name in names.items()})
    return query and f"?{query}"


def _json(value: Any) -> bytes:
    try:
        return _utf8(json.dumps(value, ensure_ascii=False, allow_nan=False, default=_builtin))
    except (TypeError, ValueError, RecursionError) as error:
        raise HeadwaterError("invalid-request", f"the request is not JSON: {error}") from None


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, ToolCall):
        return asdict(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise HeadwaterError("invalid-request", "a name or text is not valid UTF-8") from None
