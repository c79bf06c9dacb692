"""Storing, listing, searching and deleting documents."""

from serve_app.limits import MAX_UPLOAD_BYTES
from serve_app.openapi import replies
from serve_app.openapi.groups.common import COMMON_KEYS, IN_WORKSPACE, MAY_STREAM
from serve_app.openapi.operation import ALL_FAILURES, FILE, Operation, Parameter, events_of
from serve_app.openapi.schemas import TEXT, Body, field_schema
from serve_app.requests import DeleteRequest, IngestRequest, SearchRequest

_ANYWHERE = IN_WORKSPACE | MAY_STREAM
_IN_COLLECTION = {
    "collection": Parameter("The collection", field_schema(IngestRequest, "collection"))
} | _ANYWHERE
_ID = field_schema(IngestRequest, "document_id")
_MODE = {"enum": ["document", "graph"], "default": "document"}
TASK_EVENT = events_of(replies.TaskMessage)

OPERATIONS = [
    Operation(
        "store_document",
        "POST",
        "/api/v1/documents",
        "write",
        "Store a file",
        f"The body is the file itself, of up to {MAX_UPLOAD_BYTES >> 20} MiB, and not a form. "
        "Storing an id again replaces its document.",
        {
            "filename": Parameter("Its ending gives the format", required=True, example="zoo.md"),
            "id": Parameter("By default the file's name", _ID),
            "graph": Parameter(
                "`llm` has a model extract triples", field_schema(IngestRequest, "graph")
            ),
        }
        | _IN_COLLECTION,
        body=TEXT | {"format": "binary"},
        body_type=FILE,
        example="Otters eat fish.",
        reply=replies.Stored,
        event=TASK_EVENT,
        failures=ALL_FAILURES,
    ),
    Operation(
        "search",
        "POST",
        "/api/v1/search",
        "ask",
        "Find passages",
        "The passages that the RAG services would answer from. No language model is called.",
        body=Body(SearchRequest, {"mode": _MODE} | COMMON_KEYS),
        example={"query": "What do otters eat?", "mode": "graph", "limit": 3},
        reply=replies.Found,
        event=TASK_EVENT,
        failures=ALL_FAILURES,
    ),
    Operation(
        "list_documents",
        "GET",
        "/api/v1/documents",
        "ask",
        "List a collection's documents",
        parameters=_IN_COLLECTION,
        reply=replies.Documents,
        event=TASK_EVENT,
    ),
    Operation(
        "delete_document",
        "DELETE",
        "/api/v1/documents",
        "write",
        "Delete a document",
        parameters={"id": Parameter("The document", _ID, True, "zoo.md")} | _IN_COLLECTION,
        reply=replies.Deleted,
        event=TASK_EVENT,
    ),
    Operation(
        "list_collections",
        "GET",
        "/api/v1/collections",
        "ask",
        "List the collections",
        parameters=_ANYWHERE,
        reply=replies.Collections,
        event=TASK_EVENT,
    ),
    Operation(
        "delete_collection",
        "DELETE",
        "/api/v1/collections",
        "write",
        "Delete a collection",
        parameters={
            "collection": Parameter(
                "The collection", field_schema(DeleteRequest, "collection"), True, "drafts"
            )
        }
        | _ANYWHERE,
        reply=replies.Deleted,
        event=TASK_EVENT,
    ),
]
