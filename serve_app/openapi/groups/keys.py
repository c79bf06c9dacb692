"""Making, listing and revoking API keys."""

from serve_app.access.keys import Key, NewKey
from serve_app.openapi.groups.common import IN_WORKSPACE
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

OPERATIONS = [
    Operation(
        "create_key",
        "POST",
        "/api/v1/keys",
        "admin",
        "Make a key",
        "Once it has a key, a server on loopback is no longer open. Unknown keys are refused.",
        body=Body(NewKey),
        example={"name": "reader", "role": "ask"},
        reply=_KEY,
    ),
    Operation(
        "list_keys",
        "GET",
        "/api/v1/keys",
        "admin",
        "List the keys",
        parameters=IN_WORKSPACE,
        reply=object_with("keys", keys=list_of(_KEY)),
    ),
    Operation(
        "revoke_key",
        "DELETE",
        "/api/v1/keys",
        "admin",
        "Revoke a key",
        "Its open streams end, and the keys that it made are revoked too.",
        {"id": Parameter("Its id or name", required=True, example="reader")} | IN_WORKSPACE,
        reply=_KEY,
    ),
]
