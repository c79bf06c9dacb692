"""The calls that give a value. Each client makes its own methods of these plans."""

from collections.abc import Callable, Iterable
from typing import Any, NotRequired, TypedDict, TypeVar

from serve_app.client.calls import Calls, Graph, Mode
from serve_app.client.replies import result_of
from serve_app.events import Event, Source, Sources

T = TypeVar("T")
# A stream of the client's own kind, and how to get the value from its events.
Plan = tuple[Any, Callable[[Iterable[Event]], T]]
Records = list[dict[str, Any]]


class Ingested(TypedDict):
    document_id: str
    status: str
    passages: int
    warnings: NotRequired[list[str]]


def ingest(
    client: Calls[Any],
    /,
    content: bytes,
    filename: str,
    *,
    document_id: str | None = None,
    collection: str = "default",
    graph: Graph = "fast",
) -> Plan[list[Ingested]]:
    """Stores a file, and returns what became of each document in it."""
    stream = client.ingest_stream(
        content, filename, document_id=document_id, collection=collection, graph=graph
    )
    return stream, _field("documents")


def search(
    client: Calls[Any],
    /,
    query: str,
    *,
    collection: str = "default",
    mode: Mode = "document",
    limit: int | None = None,
) -> Plan[list[Source]]:
    """The passages that a RAG service would answer from, best first."""
    stream = client._ask("search", query=query, collection=collection, mode=mode, limit=limit)
    return stream, lambda events: [s for e in events if isinstance(e, Sources) for s in e.sources]


def documents(client: Calls[Any], /, collection: str = "default") -> Plan[Records]:
    """Each has `document_id`, `title` and `passages`."""
    return client._resource("GET", "documents", collection=collection), _field("documents")


def collections(client: Calls[Any], /) -> Plan[Records]:
    """Each has `name`, `documents` and `passages`."""
    return client._resource("GET", "collections"), _field("collections")


def delete_document(
    client: Calls[Any], /, document_id: str, *, collection: str = "default"
) -> Plan[None]:
    return client._resource("DELETE", "documents", collection=collection, id=document_id), _nothing


def delete_collection(client: Calls[Any], /, collection: str) -> Plan[int]:
    """Returns how many documents it held."""
    return client._resource("DELETE", "collections", collection=collection), _field("deleted")


def models(client: Calls[Any], /) -> Plan[Records]:
    """Each has `name`, `id` and `default`."""
    return client._resource("GET", "models"), _field("models")


def status(client: Calls[Any], /) -> Plan[Records]:
    """The services. Each has `name`, `state` and `replicas`."""
    return client._resource("GET", "status"), _field("services")


def call_json(
    client: Calls[Any], method: str, path: str, /, body: Any = None, **query: str | float | None
) -> Plan[Any]:
    """The JSON reply of any route under `/api/v1/`. The client's workspace joins the query."""
    return client._plain(method, path, body, query), result_of


def _field(name: str) -> Callable[[Iterable[Event]], Any]:
    return lambda events: result_of(events)[name]


def _nothing(events: Iterable[Event]) -> None:
    result_of(events)
