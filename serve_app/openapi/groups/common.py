"""What many operations take."""

from serve_app.openapi.operation import Parameter
from serve_app.openapi.schemas import TEXT, field_schema
from serve_app.requests import Caller

_WORKSPACE = Parameter(
    "A claim, checked against the key. By default the key's own", field_schema(Caller, "workspace")
)
_STREAMING = Parameter("Answer with Server-Sent Events", {"type": "boolean", "default": False})

IN_WORKSPACE = {"workspace": _WORKSPACE}
MAY_STREAM = {"streaming": _STREAMING}
IN_FLOW = {"flow": Parameter("A named choice of model and parameters", example="default")}

COMMON_KEYS = {
    name: each.schema | {"description": each.description}
    for name, each in (MAY_STREAM | IN_WORKSPACE).items()
} | {"user": TEXT | {"description": "TrustGraph 1.7's name for the workspace"}}
