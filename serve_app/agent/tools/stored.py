"""The tools and MCP servers that are set while the server runs.

They come over the network, so none can name a command, a function, a variable, or a server of the
config file.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from pydantic import Field, TypeAdapter, ValidationError, field_validator

from serve_app.agent.settings import McpTool, ServiceTool
from serve_app.errors import HeadwaterError, describe
from serve_app.settings import Settings

TOOL, MCP, AGENT = "tool", "mcp", "agent"
CONTEXT_KEY = "additional-context"

_COMMON_KEYS = ("type", "description", "group", "applicable-states", "state")
_KEYS = {
    "knowledge-query": ("collection", "model"),
    "document-query": ("collection", "model"),
    "text-completion": ("model",),
    "prompt": ("template", "arguments", "model"),
    "mcp-tool": ("arguments",),
}
_service_tool: TypeAdapter[ServiceTool] = TypeAdapter(
    Annotated[ServiceTool, Field(discriminator="type")]
)

T = TypeVar("T")


class StoredServer(Settings):
    url: str
    remote_name: str | None = Field(None, alias="remote-name")
    auth_token: str | None = Field(None, alias="auth-token", pattern=r"^[ -~]*$", repr=False)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if not url.startswith(("http://", "https://")) or not parts.hostname or parts.port == 0:
            raise ValueError("must start with http:// or https://, and name a host")
        return url


def read_server(stored: str) -> StoredServer:
    """Raises HeadwaterError."""
    return _checked(StoredServer.model_validate, _record(stored))


def read_tool(tool_id: str, stored: str) -> ServiceTool | McpTool:
    """Raises HeadwaterError. Keys that the tool's type has no use for are ignored."""
    record = _record(stored)
    kind = str(record.get("type"))
    if kind not in _KEYS:
        message = f"the tool type {kind!r:.80} is not served; use one of {', '.join(_KEYS)}"
        raise HeadwaterError("invalid-request", message)
    fields = {key: record[key] for key in (*_COMMON_KEYS, *_KEYS[kind]) if key in record}
    fields["name"] = _callable_name(str(record.get("name", ""))) or _callable_name(tool_id)
    if kind != "mcp-tool":
        return _checked(_service_tool.validate_python, fields)
    if not isinstance(record.get("mcp-tool"), str):
        raise HeadwaterError("invalid-request", "mcp-tool: must be the id of an MCP entry")
    return _checked(McpTool.model_validate, fields | {"server": record["mcp-tool"]})


def _callable_name(name: str) -> str:
    """Providers take no spaces in a name, and TrustGraph's names often have them."""
    return "_".join(re.findall(r"[A-Za-z0-9_-]+", name))[:64]


def _record(stored: str) -> dict[str, Any]:
    try:
        record = msgspec.json.decode(stored, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise HeadwaterError("invalid-request", f"it is not a JSON object: {error}") from None
    return {key: value for key, value in record.items() if value is not None}


def _checked(validate: Callable[[Any], T], fields: dict[str, Any]) -> T:
    try:
        return validate(fields)
    except ValidationError as error:
        raise HeadwaterError("invalid-request", describe(error)) from None
