"""The routes for documents and search, which are Headwater's own."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request

from serve_app.access.identity import Role
from serve_app.errors import HeadwaterError
from serve_app.gateway.reading import read_body, read_json
from serve_app.gateway.results import query_of
from serve_app.limits import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES
from serve_app.requests import DeleteRequest, IngestRequest, ListRequest, SearchRequest
from serve_app.trustgraph.requests import Call, call_of, read_fields

Reader = Callable[[Request], Awaitable[Call]]


async def _search(request: Request) -> Call:
    fields = read_fields(read_json(await read_body(request, MAX_REQUEST_BYTES)))
    mode = fields.get("mode", "document")
    if mode not in ("document", "graph"):
        raise HeadwaterError("invalid-request", "mode: must be document or graph")
    return call_of(f"{mode}-rag", SearchRequest, fields)


async def _ingest(request: Request) -> Call:
    fields = query_of(request)
    if not (filename := fields.get("filename") or fields.get("id")):
        raise HeadwaterError("invalid-request", "name the document: ?filename=notes.md")
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HeadwaterError("invalid-request", "send the file itself as the body, not a form")
    content = await read_body(request, MAX_UPLOAD_BYTES)
    file = {"document_id": fields.get("id") or filename, "filename": filename, "content": content}
    return call_of("library", IngestRequest, fields | file)


async def _list_documents(request: Request) -> Call:
    return call_of("library", ListRequest, {"collection": "default"} | query_of(request))


async def _list_collections(request: Request) -> Call:
    return call_of("library", ListRequest, query_of(request) | {"collection": None})


async def _delete_document(request: Request) -> Call:
    fields = {"collection": "default"} | query_of(request)
    if not fields.get("id"):
        raise HeadwaterError("invalid-request", "name the document: ?id=ID")
    return call_of("library", DeleteRequest, fields | {"document_id": fields["id"]})


async def _delete_collection(request: Request) -> Call:
    return call_of("library", DeleteRequest, query_of(request) | {"document_id": None})


ROUTES: list[tuple[str, str, Reader, Role]] = [
    ("POST", "/api/v1/search", _search, "ask"),
    ("POST", "/api/v1/documents", _ingest, "write"),
    ("GET", "/api/v1/documents", _list_documents, "ask"),
    ("DELETE", "/api/v1/documents", _delete_document, "write"),
    ("GET", "/api/v1/collections", _list_collections, "ask"),
    ("DELETE", "/api/v1/collections", _delete_collection, "write"),
]
