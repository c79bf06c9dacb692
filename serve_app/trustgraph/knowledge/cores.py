"""Knowledge cores. Their triples and source documents are kept; their vectors are not."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import msgpack  # type: ignore[import-untyped]

from serve_app.errors import HeadwaterError
from serve_app.knowledge.rdf.terms import Quad
from serve_app.knowledge.requests import AddToCoreRequest, KeepFileRequest, LoadCoreRequest
from serve_app.limits import MAX_UPLOAD_BYTES
from serve_app.stored.flows import DEFAULT, find_flow
from serve_app.trustgraph.knowledge.calling import Answer, ask, content_of, records, removing
from serve_app.trustgraph.knowledge.librarian import read_document
from serve_app.trustgraph.knowledge.terms import read_triples
from serve_app.trustgraph.operations import Context, field_of
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields

_VECTORS = "vectors are not kept: the triples are embedded with this server's model when loaded"
_QUADS_PER_PART = 5000
_MAX_RECORD_BYTES = MAX_UPLOAD_BYTES * 3 // 2
_MAX_ITEMS = 1_000_000
_LIBRARY_KEYS = {
    "i": "id",
    "k": "kind",
    "t": "title",
    "p": "parent-id",
    "c": "comments",
    "g": "tags",
}


async def _put(context: Context, fields: Fields) -> Message:
    name = field_of(fields, "id", str)
    quads = []
    if "triples" in fields:
        quads = await _quads(field_of(fields, "triples", dict).get("triples"))
    elif not fields.keys() & {"graph_embeddings", "library_metadata", "library_blob"}:
        raise HeadwaterError("invalid-request", "give triples or graph-embeddings")
    await _keep(context, name, quads)
    await _keep_source(context, fields)
    return {"note": _VECTORS} if "graph_embeddings" in fields else {}


async def _quads(triples: object) -> list[Quad]:
    return await asyncio.to_thread(read_triples, triples)


async def _keep(context: Context, name: str, quads: list[Quad]) -> None:
    for start in range(0, len(quads) or 1, _QUADS_PER_PART):
        await ask(context, AddToCoreRequest, id=name, quads=quads[start : start + _QUADS_PER_PART])


async def _keep_source(context: Context, fields: Fields) -> None:
    """A document's record comes before its bytes. Its pages and chunks are left out."""
    if "library_metadata" in fields:
        _, record = read_document(context, fields, "library_metadata")
        if not (fields["library_metadata"].get("parent-id") or await _has(context, record["id"])):
            await records(context, "files", "put", record["id"], **record)
    if "library_blob" in fields:
        blob = field_of(fields, "library_blob", dict)
        if await _has(context, name := field_of(blob, "id", str)):
            await ask(context, KeepFileRequest, id=name, content=await content_of(blob, "data"))


async def _has(context: Context, document_id: str) -> bool:
    try:
        return bool(await records(context, "files", "get", document_id))
    except HeadwaterError as error:
        if error.code != "not-found":
            raise
        return False


async def _load(context: Context, fields: Fields) -> Message:
    flow = field_of({"flow": DEFAULT} | fields, "flow", str)
    await find_flow(context.store, context.config_owner, flow)
    given = {key: fields.get(key) for key in ("id", "collection")}
    [loaded] = await ask(context, LoadCoreRequest, **given)
    return dict(loaded)


async def _list(context: Context, _: Fields) -> Message:
    return {"ids": sorted(record["id"] for record in await records(context, "cores", "list"))}


async def import_core(context: Context, query: Fields, body: AsyncIterator[bytes]) -> Message:
    """Stores a core file, as `put-kg-core` does record by record."""
    name = field_of(query, "id", str)
    quads: list[Quad] = []
    counts = Counter[str]()
    async for record in _records(body):
        match record:
            case ["t", {"t": triples}]:
                quads += await _quads(triples)
                counts["triples"] += len(triples)
            case ["ge", dict()]:
                counts["vectors"] += 1
            case ["lm", dict(found)]:
                named = {key: found.get(letter) for letter, key in _LIBRARY_KEYS.items()}
                await _keep_source(context, {"library_metadata": named})
            case ["lb", {"i": document_id, "d": data}]:
                text = data.decode("latin-1") if isinstance(data, bytes) else data
                await _keep_source(context, {"library_blob": {"id": document_id, "data": text}})
            case _:
                raise _not_a_core("it has a record of an unknown kind")
        if len(quads) >= _QUADS_PER_PART:
            await _keep(context, name, quads)
            quads = []
    await _keep(context, name, quads)
    return {"triples": counts["triples"]} | ({"note": _VECTORS} if counts["vectors"] else {})


async def _records(body: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    unpacker = msgpack.Unpacker(
        max_buffer_size=_MAX_RECORD_BYTES, max_array_len=_MAX_ITEMS, max_map_len=_MAX_ITEMS
    )
    received = whole = 0

    def unpack(chunk: bytes) -> list[tuple[Any, int]]:
        unpacker.feed(chunk)
        return [(record, unpacker.tell()) for record in unpacker]

    async for chunk in body:
        received += len(chunk)
        try:
            found = await asyncio.to_thread(unpack, chunk)
        except (ValueError, msgpack.UnpackException):
            raise _not_a_core("it is not MessagePack") from None
        for record, whole in found:  # noqa: B007
            yield record
        if received - whole > _MAX_RECORD_BYTES - 2**22:
            limit = f"{MAX_UPLOAD_BYTES >> 20} MiB"
            raise HeadwaterError("too-large", f"a record of a knowledge core may hold {limit}")
    if whole < received or not received:
        raise _not_a_core("it ends within a record" if received else "it is empty")


def _not_a_core(cause: str) -> HeadwaterError:
    return HeadwaterError("invalid-request", f"the body is not a whole knowledge core: {cause}")


OPERATIONS: dict[str, Answer] = {
    "put-kg-core": _put,
    "load-kg-core": _load,
    "list-kg-cores": _list,
    "delete-kg-core": removing("cores", "id"),
}
