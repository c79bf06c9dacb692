"""TrustGraph's further services. Their keys are named here, and specified by TrustGraph."""

from collections.abc import Iterable

from serve_app.gateway.responses import REFUSALS
from serve_app.openapi.groups import answers
from serve_app.openapi.groups.common import COMMON_KEYS, IN_FLOW, IN_WORKSPACE
from serve_app.openapi.operation import FILE, Operation, Parameter, events_of
from serve_app.openapi.replies import TrustGraphReply
from serve_app.openapi.schemas import OBJECT, TEXT, Schema, list_of, object_with
from serve_app.trustgraph import flow_service
from serve_app.trustgraph.knowledge import collections, cores, librarian

_COUNT = {"type": "integer"}
_BASE64 = TEXT | {"contentEncoding": "base64"}
_TERM = {"anyOf": [TEXT, OBJECT], "description": "An IRI or a literal, in either line's form"}
_TRIPLES = list_of(object_with("s", "p", "o", s=_TERM, p=_TERM, o=_TERM, g=TEXT))
_VECTOR = list_of({"type": "number"})
_NEAREST = {
    "text": TEXT,
    "vector": _VECTOR,
    "vectors": list_of(_VECTOR),
    "collection": TEXT,
    "limit": _COUNT,
}
_LOAD = {"id": TEXT, "collection": TEXT, "metadata": _TRIPLES}


def _one_of(names: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(names)}


def _service(kind: str, summary: str, example: Schema, **keys: Schema) -> Operation:
    required = keys.keys() & {"operation"}
    return Operation(
        kind.replace("-", "_"),
        "POST",
        f"/api/v1/{kind}",
        "ask",
        summary,
        body=object_with(*required, **keys, **COMMON_KEYS),
        example=example,
        reply=TrustGraphReply,
        event=events_of(TrustGraphReply),
        failures=REFUSALS,
    )


_SERVICES = [
    _service(
        "config",
        "Read or change templates and tools",
        {"operation": "list", "type": "prompt"},
        operation=_one_of(["get", "list", "getvalues", "config", "put", "delete"]),
        type=TEXT,
        keys=list_of(object_with("type", "key", type=TEXT, key=TEXT)),
        values=list_of(object_with("type", "key", "value", type=TEXT, key=TEXT, value=TEXT)),
    ),
    _service(
        "flow",
        "List, start or stop flows",
        {"operation": "list-flows"},
        operation=_one_of(flow_service.OPERATIONS),
        flow_id=TEXT,
        description=TEXT,
        blueprint_name=TEXT,
        parameters={"anyOf": [OBJECT, TEXT]},
    ),
    _service(
        "librarian",
        "Keep files, and process them",
        {"operation": "list-documents"},
        operation=_one_of(librarian.OPERATIONS),
        document_id=TEXT,
        document_metadata=object_with("id", id=TEXT, kind=TEXT, title=TEXT, metadata=_TRIPLES),
        content=_BASE64,
        processing_id=TEXT,
        processing_metadata=object_with(
            "id", "document_id", id=TEXT, document_id=TEXT, flow=TEXT, collection=TEXT
        ),
        upload_id=TEXT,
        total_size=_COUNT,
        chunk_size=_COUNT,
        chunk_index=_COUNT,
    ),
    _service(
        "collection-management",
        "List, describe or delete collections",
        {"operation": "list-collections"},
        operation=_one_of(collections.OPERATIONS),
        collection=TEXT,
        name=TEXT,
        description=TEXT,
        tags=list_of(TEXT),
        tag_filter=list_of(TEXT),
    ),
    _service(
        "knowledge",
        "Keep and load knowledge cores",
        {"operation": "list-kg-cores"},
        operation=_one_of(cores.OPERATIONS),
        id=TEXT,
        collection=TEXT,
        flow=TEXT,
        triples=object_with("triples", triples=_TRIPLES),
    ),
    _service(
        "text-load",
        "Load a text",
        {"id": "urn:doc:otters", "text": "T3R0ZXJzIGVhdCBmaXNoLg=="},
        text=_BASE64,
        charset=TEXT,
        **_LOAD,
    ),
    _service("document-load", "Load a PDF", {"data": "BASE64"}, data=_BASE64, **_LOAD),
    _service("embeddings", "Embed texts", {"texts": ["otters"]}, text=TEXT, texts=list_of(TEXT)),
    _service(
        "triples",
        "Find triples by a pattern",
        {"limit": 10},
        **dict.fromkeys("spo", _TERM),
        g=TEXT,
        collection=TEXT,
        limit=_COUNT,
        batch_size=_COUNT,
    ),
    _service("graph-embeddings", "Find the nearest entities", {"text": "otters"}, **_NEAREST),
    _service("document-embeddings", "Find the nearest passages", {"text": "otters"}, **_NEAREST),
]
_KIND = Parameter(
    "The service",
    _one_of(each.path.removeprefix("/api/v1/") for each in _SERVICES),
    example="triples",
)

OPERATIONS = [
    *answers.IN_FLOWS,
    *_SERVICES,
    Operation(
        "further_service_in_flow",
        "POST",
        "/api/v1/flow/{flow}/service/{kind}",
        "ask",
        "Call any of those in a flow",
        "The body is that of `/api/v1/KIND`.",
        IN_FLOW | {"kind": _KIND},
        body=OBJECT,
        example={"limit": 10},
        reply=TrustGraphReply,
        event=events_of(TrustGraphReply),
        failures=REFUSALS,
    ),
    Operation(
        "import_core",
        "POST",
        "/api/v1/import-core",
        "write",
        "Store a knowledge core's file",
        "The body is the core's MessagePack records.",
        {"id": Parameter("The core's name", required=True, example="rivers")} | IN_WORKSPACE,
        body=TEXT | {"format": "binary"},
        body_type=FILE,
        reply=object_with("triples", triples=_COUNT, note=TEXT),
    ),
    Operation(
        "import_socket",
        "GET",
        "/api/v1/flow/{flow}/import/{kind}",
        "write",
        "Import in bulk, on a WebSocket",
        "Each frame is a JSON object. Nothing is sent back; a failure closes the socket.",
        IN_FLOW
        | {"kind": Parameter("What the frames hold", _one_of(["triples", "entity-contexts"]))}
        | IN_WORKSPACE,
        status=101,
        failures=REFUSALS,
    ),
]
