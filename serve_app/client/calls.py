"""What can be asked of the server, written once for every way of sending it."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar, Unpack
from urllib.parse import urlencode

from serve_app.client.endpoint import Endpoint
from serve_app.errors import HeadwaterError
from serve_app.limits import MAX_UPLOAD_BYTES

StreamT = TypeVar("StreamT")
Mode = Literal["document", "graph"]
Graph = Literal["fast", "llm"]


class ModelOptions(TypedDict, total=False):
    """What is left out, or None, is the server's choice."""

    model: str | None
    temperature: float | None
    max_tokens: int | None
    stop: list[str] | None


class GraphOptions(ModelOptions, total=False):
    entity_limit: int | None
    triple_limit: int | None
    max_subgraph_size: int | None
    max_path_length: int | None


class Call(NamedTuple):
    """A request that is answered with server-sent events."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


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
        messages: Sequence[Mapping[str, Any]] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        fallback: bool | None = None,
        **options: Unpack[ModelOptions],
    ) -> StreamT:
        """The model's answer to a prompt, or to messages that each have `role` and `content`."""
        return self._ask(
            "text-completion",
            system=system,
            prompt=prompt,
            messages=messages and list(map(dict, messages)),
            tools=tools and list(map(dict, tools)),
            fallback=fallback,
            **options,
        )

    def prompt(
        self, id: str, variables: Mapping[str, Any] | None = None, **options: Unpack[ModelOptions]
    ) -> StreamT:
        """The model's answer to a template. A JSON template gives one `Result` and no `Text`."""
        return self._ask("prompt", id=id, variables=dict(variables or {}), **options)

    def document_rag(
        self,
        query: str,
        *,
        collection: str = "default",
        doc_limit: int | None = None,
        **options: Unpack[ModelOptions],
    ) -> StreamT:
        """An answer from a collection's documents, with its `Sources`."""
        return self._ask(
            "document-rag", query=query, collection=collection, doc_limit=doc_limit, **options
        )

    def graph_rag(
        self,
        query: str,
        *,
        collection: str = "default",
        doc_limit: int | None = None,
        **options: Unpack[GraphOptions],
    ) -> StreamT:
        """An answer from passages that the collection's graph links, with its `Sources`."""
        return self._ask(
            "graph-rag", query=query, collection=collection, doc_limit=doc_limit, **options
        )

    def agent(
        self,
        question: str,
        *,
        collection: str = "default",
        group: list[str] | None = None,
        state: str | None = None,
        history: list[dict[str, Any]] | None = None,
        **options: Unpack[ModelOptions],
    ) -> StreamT:
        """The agent's `Thought`, `Action` and `Observation` events, and then its answer."""
        scope = {"collection": collection, "group": group, "state": state}
        return self._ask("agent", question=question, history=history, **scope, **options)

    def _search(self, query: str, collection: str, mode: Mode, limit: int | None) -> StreamT:
        return self._ask("search", query=query, collection=collection, mode=mode, limit=limit)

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
        if len(content) > MAX_UPLOAD_BYTES:
            raise HeadwaterError("too-large", f"larger than {MAX_UPLOAD_BYTES >> 20} MiB")
        names = {"collection": collection, "id": document_id or filename, "filename": filename}
        return self._resource("POST", "documents", content, graph=graph, **names)

    def _resource(self, method: str, path: str, body: bytes = b"", **names: str) -> StreamT:
        names |= self._scope
        query = urlencode({key: _utf8(name) for key, name in names.items()} | {"streaming": "true"})
        return self._send(method, f"{path}?{query}", "application/octet-stream", body)

    def _ask(self, kind: str, **fields: Any) -> StreamT:
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            body = json.dumps(
                given | self._scope | {"streaming": True}, ensure_ascii=False, allow_nan=False
            )
        except (TypeError, ValueError) as error:
            raise HeadwaterError("invalid-request", f"the request is not JSON: {error}") from None
        return self._send("POST", kind, "application/json", _utf8(body))

    def _send(self, method: str, path: str, content_type: str, body: bytes) -> StreamT:
        headers = self._endpoint.headers | {"Content-Type": content_type}
        return self._stream(Call(method, f"{self._endpoint.url}/api/v1/{path}", headers, body))


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise HeadwaterError("invalid-request", "a name or text is not valid UTF-8") from None
