"""The librarian: documents that are kept as they were sent, and the records of loading them."""

import math
import time
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from serve_app.knowledge import requests
from serve_app.stored.flows import find_flow
from serve_app.trustgraph.knowledge.calling import (
    Answer,
    ask,
    content_of,
    of_user_in,
    records,
    removing,
    user_of,
)
from serve_app.trustgraph.knowledge.loads import load
from serve_app.trustgraph.knowledge.terms import read_triples, write_triple
from serve_app.trustgraph.operations import Context, field_of
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields, read_fields

# Seconds since 1970. One that is no date would break every client's listing.
_Time = Annotated[float, Meta(ge=0, le=2**37)]
_Id = Annotated[str, Meta(min_length=1, max_length=4096)]


class _Document(Struct):
    id: _Id
    time: _Time = field(default_factory=lambda: int(time.time()))
    kind: str = "text/plain"
    title: str = ""
    comments: str = ""
    metadata: list[Any] = []
    tags: list[str] = []


class _Processing(Struct):
    id: _Id
    document_id: _Id
    time: _Time = field(default_factory=lambda: int(time.time()))
    flow: str = "default"
    collection: str = "default"
    tags: list[str] = []


class _Piece(Struct):
    chunk_index: Annotated[int, Meta(ge=0)] = 0
    chunk_size: Annotated[int, Meta(gt=0)] = 2**20


T = TypeVar("T", _Document, _Processing)


def _read(context: Context, fields: Fields, name: str, shape: type[T]) -> tuple[Context, Fields]:
    """A record with every key, and the context of the user whom it names."""
    given = read_fields(field_of(fields, name, dict))
    given.setdefault("id", given.get("document_id") if shape is _Document else None)
    record = msgspec.structs.asdict(field_of({name: given}, name, shape))
    if "metadata" in record:
        record["metadata"] = read_triples(record["metadata"])
    return of_user_in(given, context), record | {"time": int(record["time"])}


def read_document(context: Context, fields: Fields, name: str) -> tuple[Context, Fields]:
    return _read(context, fields, name, _Document)


def _written(context: Context, record: Fields, shape: type[T]) -> Message:
    message = {name.replace("_", "-"): record[name] for name in shape.__struct_fields__}
    if "metadata" in message:
        message["metadata"] = [write_triple(*quad) for quad in message["metadata"]]
    return message | {"user": user_of(context)}


async def _add_document(context: Context, fields: Fields) -> Message:
    context, record = read_document(context, fields, "document_metadata")
    content = await content_of(fields, "content")
    await ask(context, requests.KeepFileRequest, id=record["id"], details=record, content=content)
    return {"document-id": record["id"]}


async def _list_documents(context: Context, _: Fields) -> Message:
    whole = (record for record in await records(context, "files", "list") if "size" in record)
    return {"document-metadatas": [_written(context, record, _Document) for record in whole]}


async def _get_document(context: Context, fields: Fields) -> Message:
    [record] = await records(context, "files", "get", field_of(fields, "document_id", str))
    return {"document-metadata": _written(context, record, _Document)}


async def _update_document(context: Context, fields: Fields) -> Message:
    context, record = read_document(context, fields, "document_metadata")
    given = read_fields(fields["document_metadata"])
    changes = {key: value for key, value in record.items() if key in given}
    [record] = await records(context, "files", "update", record["id"], **changes)
    return {"document-metadata": _written(context, record, _Document)}


async def _get_content(context: Context, fields: Fields) -> Message:
    _, *pieces = await ask(context, requests.ReadFileRequest, id=fields.get("document_id"))
    return {"content": "".join(pieces)}


async def _stream_document(context: Context, fields: Fields) -> Message:
    asked = field_of({"request": fields}, "request", _Piece)
    where = {"offset": asked.chunk_index * asked.chunk_size, "length": asked.chunk_size}
    name = fields.get("document_id")
    size, *pieces = await ask(context, requests.ReadFileRequest, id=name, **where)
    return {
        "content": "".join(pieces),
        "chunk-index": asked.chunk_index,
        "total-chunks": math.ceil(size / asked.chunk_size),
        "total-bytes": size,
    }


async def _add_processing(context: Context, fields: Fields) -> Message:
    context, record = _read(context, fields, "processing_metadata", _Processing)
    flow = await find_flow(context.store, context.config_owner, record["flow"])
    [document] = await records(context, "files", "get", record["document_id"])
    about = [write_triple(*quad) for quad in document["metadata"]]
    loaded = await load(replace(context, flow=flow), document["id"], record["collection"], about)
    await records(context, "processing", "put", record["id"], **record)
    return loaded


async def _list_processing(context: Context, _: Fields) -> Message:
    found = await records(context, "processing", "list")
    return {"processing-metadatas": [_written(context, record, _Processing) for record in found]}


async def _begin_upload(context: Context, fields: Fields) -> Message:
    context, record = read_document(context, fields, "document_metadata")
    sizes = {key: fields.get(key) or None for key in ("total_size", "chunk_size")}
    [upload] = await ask(
        context, requests.BeginUploadRequest, id=record["id"], details=record, **sizes
    )
    return _upload(upload)


async def _upload_chunk(context: Context, fields: Fields) -> Message:
    place = {key: fields.get(key) for key in ("upload_id", "chunk_index")}
    content = await content_of(fields, "content")
    await ask(context, requests.UploadChunkRequest, content=content, **place)
    return {"upload-id": place["upload_id"], "chunk-index": place["chunk_index"]}


async def _complete_upload(context: Context, fields: Fields) -> Message:
    [record] = await ask(context, requests.FinishUploadRequest, upload_id=fields.get("upload_id"))
    return {"document-id": record["id"]}


async def _upload_status(context: Context, fields: Fields) -> Message:
    [upload] = await records(context, "uploads", "get", field_of(fields, "upload_id", str))
    missing = upload["missing"]
    return _upload(upload) | {
        "upload-state": "in-progress",
        "total-bytes": upload["total_size"],
        "missing-chunks": missing,
        "received-chunks": sorted(set(range(upload["total_chunks"])) - set(missing)),
    }


async def _list_uploads(context: Context, _: Fields) -> Message:
    return {"upload-sessions": list(map(_upload, await records(context, "uploads", "list")))}


def _upload(upload: Fields) -> Message:
    count = upload["total_chunks"]
    return {
        "upload-id": upload["id"],
        "document-id": upload["file_id"],
        "total-size": upload["total_size"],
        "chunk-size": upload["chunk_size"],
        "total-chunks": count,
        "chunks-received": count - len(upload["missing"]) if "missing" in upload else 0,
        "created-at": datetime.fromtimestamp(upload["began"], UTC).isoformat(),
    }


OPERATIONS: dict[str, Answer] = {
    "add-document": _add_document,
    "list-documents": _list_documents,
    "get-document": _get_document,
    "get-document-metadata": _get_document,
    "get-document-content": _get_content,
    "stream-document": _stream_document,
    "update-document": _update_document,
    "remove-document": removing("files", "document_id"),
    "add-processing": _add_processing,
    "list-processing": _list_processing,
    "remove-processing": removing("processing", "processing_id"),
    "begin-upload": _begin_upload,
    "upload-chunk": _upload_chunk,
    "complete-upload": _complete_upload,
    "abort-upload": removing("uploads", "upload_id"),
    "get-upload-status": _upload_status,
    "list-uploads": _list_uploads,
}
