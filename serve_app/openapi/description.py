"""The whole OpenAPI 3.1 description."""

from importlib.metadata import version

from serve_app.limits import MAX_JSON_DEPTH, MAX_REQUEST_BYTES
from serve_app.openapi.groups import (
    answers,
    connections,
    documents,
    keys,
    openai,
    server,
    trustgraph,
)
from serve_app.openapi.schemas import Schema, Schemas

_ABOUT = (
    "Streams answers from language models, templates, documents, knowledge graphs and agents.\n\n"
    "Send a key as `Authorization: Bearer KEY`; a server on loopback with no keys needs none. "
    "`x-role` is the least role that an operation needs. "
    f"A JSON body may hold {MAX_REQUEST_BYTES >> 20} MiB and nest {MAX_JSON_DEPTH} levels deep."
)
_GROUPS = {
    "Answers": (
        "With `streaming` the reply is Server-Sent Events, and a failure after the first is the "
        "last of them. In a body, hyphens and underscores are the same, null means the default, "
        "and unknown keys are ignored.",
        answers.OPERATIONS,
    ),
    "Documents": ("What the answers are drawn from.", documents.OPERATIONS),
    "OpenAI API": ("For OpenAI's clients, and for chat applications.", openai.OPERATIONS),
    "Socket and MCP": ("Protocols of their own.", connections.OPERATIONS),
    "Keys": ("An admin manages its own workspace's keys, and the operator all.", keys.OPERATIONS),
    "Server": ("Its models, use and health.", server.OPERATIONS),
    "TrustGraph": (
        "For TrustGraph's clients. Its services answer most failures with 200 and an `error`. "
        "Changing documents needs the role `write`, and changing config or flows `admin`.",
        trustgraph.OPERATIONS,
    ),
    "Pages": ("For a browser. They hold no data.", server.PAGES),
}


def describe() -> Schema:
    schemas, paths = Schemas(), dict[str, Schema]()
    for tag, (_, operations) in _GROUPS.items():
        for each in operations:
            written = {"tags": [tag]} | each.written(schemas)
            paths.setdefault(each.path, {})[each.method.lower()] = written
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headwater", "version": version("headwater"), "description": _ABOUT},
        "security": [{"key": []}],
        "tags": [{"name": tag, "description": about} for tag, (about, _) in _GROUPS.items()],
        "paths": paths,
        "components": {
            "schemas": dict(sorted(schemas.named.items())),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
