"""Making, listing and revoking API keys."""

from serve_app.access.keys import Key, NewKey
from serve_app.openapi.groups.common import COMMON_KEYS, IN_WORKSPACE, MAY_STREAM
from serve_app.openapi.groups.documents import TASK_EVENT
from serve_app.openapi.operation import Operation, Parameter
from serve_app.openapi.schemas import TEXT, Body, list_of, object_with

_KEY = Body(
    Key,
    {"key": TEXT, "also_revoked": list_of(TEXT)},
    {
        "key": "The secret. Only the reply that makes the key has it",
        "also_revoked": "The ids of the keys that went with it. Only the reply to revoking has it",
    },
    without=("sha256",),
)
_ANYWHERE = IN_WORKSPACE | MAY_STREAM

OPERATIONS = [
    Operation(
        "create_key",
        "POST",
        "/api/v1/keys",
        "admin",
        "Make a key",
        "Once it has a key, a server on loopback is no longer open. Unknown keys are refused.",
        body=Body(NewKey, {"streaming": COMMON_KEYS["streaming"]}),
        example={"name": "reader", "role": "ask"},
        reply=_KEY,
        event=TASK_EVENT,
    ),
    Operation(
        "list_keys",
        "GET",
        "/api/v1/keys",
        "admin",
        "List the keys",
        parameters=_ANYWHERE,
        reply=object_with("keys", keys=list_of(_KEY)),
        event=TASK_EVENT,
    ),
    Operation(
        "revoke_key",
        "DELETE",
        "/api/v1/keys",
        "admin",
        "Revoke a key",
        "Its open streams end, and the keys that it made are revoked too.",
        {"id": Parameter("Its id or name", required=True, example="reader")} | _ANYWHERE,
        reply=_KEY,
        event=TASK_EVENT,
    ),
]
