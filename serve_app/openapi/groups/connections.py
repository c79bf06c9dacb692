"""The two routes that carry a protocol of their own."""

from serve_app.gateway.responses import REFUSALS
from serve_app.limits import MAX_STREAMS_PER_SOCKET
from serve_app.openapi.groups.common import IN_FLOW, IN_WORKSPACE
from serve_app.openapi.operation import Operation, Parameter, events_of
from serve_app.openapi.schemas import OBJECT, TEXT, Named, object_with

_VERSION = {"const": "2.0"}
_JSON_RPC = Named(
    "JsonRpcMessage",
    object_with(
        "jsonrpc",
        jsonrpc=_VERSION,
        id={"type": ["string", "integer", "null"]},
        method=TEXT,
        params=OBJECT,
        result=OBJECT,
        error=object_with("code", "message", code={"type": "integer"}, message=TEXT, data={}),
    ),
)

OPERATIONS = [
    Operation(
        "socket",
        "GET",
        "/api/v1/socket",
        "ask",
        "Many calls on one WebSocket",
        f"Up to {MAX_STREAMS_PER_SOCKET:,} calls at once. Send `{{id, service, flow, request}}`, "
        "where `request` is the body of `/api/v1/SERVICE`, and read `{id, response, complete}`. "
        '`{"type": "cancel", "id": ID}` ends a call.',
        {"token": Parameter('The key. It may also come in a frame, `{"type": "auth", "token"}`')},
        status=101,
        failures=REFUSALS,
    ),
    Operation(
        "mcp",
        "POST",
        "/mcp",
        "ask",
        "Model Context Protocol",
        "Streamable HTTP. `tools/list` describes the tools: search, both RAGs and the agent.",
        IN_WORKSPACE | IN_FLOW,
        body=_JSON_RPC,
        example={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        reply=_JSON_RPC,
        event=events_of(_JSON_RPC),
        other_replies={
            202: "A notification was taken",
            406: "`Accept` must allow both JSON and Server-Sent Events",
            415: "`Content-Type` must be JSON",
        },
        failure=_JSON_RPC,
    ),
]
