"""Anthropic, and other servers that speak Messages."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from serve_app.config import ModelConfig
from serve_app.llm.adapters import schemas
from serve_app.llm.adapters.base import Adapter, Opening
from serve_app.llm.adapters.messages import Messages
from serve_app.llm.http import Endpoint
from serve_app.llm.vendors.access import Home, below, options_of

_HOME = Home(
    "https://api.anthropic.com",
    ("ANTHROPIC_BASE_URL",),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_KEY"),
    needs_key=True,
)


def anthropic(model: ModelConfig) -> Opening:
    version, access = options_of(model, "api_version").get("api_version"), _HOME.access(model)
    url = below(access.url, "/messages" if access.url.path.endswith("/v1") else "/v1/messages")
    return _open(Messages(model, Endpoint(url, access.bearer), version))


@asynccontextmanager
async def _open(adapter: Messages) -> AsyncIterator[Adapter]:
    await schemas.prepare()
    yield adapter
