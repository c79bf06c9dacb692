"""What the server says of itself, and its pages."""

from serve_app.openapi import replies
from serve_app.openapi.groups.common import IN_WORKSPACE, MAY_STREAM
from serve_app.openapi.groups.documents import TASK_EVENT
from serve_app.openapi.operation import Operation, Parameter
from serve_app.openapi.schemas import OBJECT, TEXT

_MONTH = Parameter("One month, in UTC", TEXT | {"pattern": "^[0-9]{4}-(0[1-9]|1[0-2])$"})


def _public(name: str, path: str, summary: str, media_type: str) -> Operation:
    reply = OBJECT if media_type.endswith("json") else TEXT
    return Operation(
        name, "GET", path, None, summary, reply=reply, reply_type=media_type, failures=(403,)
    )


OPERATIONS = [
    Operation(
        "list_models",
        "GET",
        "/api/v1/models",
        "ask",
        "List the models",
        parameters=MAY_STREAM,
        reply=replies.Models,
        event=TASK_EVENT,
    ),
    Operation(
        "get_usage",
        "GET",
        "/api/v1/usage",
        "ask",
        "Count what each key has used",
        "A key sees its own use, and an admin its workspace's.",
        {"month": _MONTH} | IN_WORKSPACE | MAY_STREAM,
        reply=replies.Usage,
        event=TASK_EVENT,
    ),
    Operation(
        "get_status",
        "GET",
        "/api/v1/status",
        "admin",
        "List the replicas",
        parameters=MAY_STREAM,
        reply=replies.Status,
        event=TASK_EVENT,
    ),
    Operation(
        "get_metrics",
        "GET",
        "/metrics",
        "admin",
        "Metrics for Prometheus",
        reply=TEXT,
        reply_type="text/plain",
    ),
    Operation(
        "get_health",
        "GET",
        "/healthz",
        None,
        "Whether every service is up",
        "It calls no provider.",
        reply=replies.Health,
        failures=(503,),
    ),
]

PAGES = [
    _public("get_page", "/", "The chat page", "text/html"),
    Operation(
        "get_page_file",
        "GET",
        "/web/{name}",
        None,
        "Its scripts, styles and icon",
        parameters={"name": Parameter("The file", example="base.css")},
        reply=TEXT,
        reply_type="*/*",
        failures=(403, 404),
    ),
    _public("get_description", "/openapi.json", "This description", "application/json"),
    _public("get_reference", "/docs", "This description as a page", "text/html"),
    _public("get_reference_style", "/docs.css", "That page's style", "text/css"),
]
