"""Where each provider is, and what it needs from the environment."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.chat_completions import ChatCompletions
from serve_app.llm.http import Endpoint, Http
from serve_app.requests import LlmRequest
from serve_app.service import Stream

OPENAI_URL = "https://api.openai.com/v1"
PROVIDERS = ("local", "openai")


@dataclass(frozen=True)
class Access:
    base_url: str
    key: str | None = field(repr=False)


def access_to(model: ModelConfig) -> Access | None:
    """None for a model that Headwater runs itself. Raises SetupError for what is missing."""
    if model.provider not in PROVIDERS:
        raise SetupError(f"unknown provider {model.provider!r}; use {' or '.join(PROVIDERS)}")
    if model.provider == "local":
        return None
    usual_url = (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
    base_url = (model.base_url or usual_url).rstrip("/")
    if URL(base_url).scheme not in ("http", "https") or not URL(base_url).host:
        raise SetupError(f"the base URL of {model.id} must start with http:// or https://")
    # The usual key goes to the usual address alone.
    variable = model.api_key_variable or ("OPENAI_API_KEY" if base_url == usual_url else None)
    key = os.environ.get(variable or "", "").strip() or None
    if not key and (model.api_key_variable or base_url == OPENAI_URL):
        raise SetupError(f"{model.id} needs an API key: set {variable}")
    return Access(base_url, key)


def check(model: ModelConfig) -> None:
    """Raises SetupError for what the model lacks. It contacts nobody."""
    access_to(model)


@asynccontextmanager
async def open_adapter(
    model: ModelConfig, http: Http
) -> AsyncIterator[Callable[[LlmRequest], Stream]]:
    """An adapter yields Text, Reasoning and ToolCall events and a Done, or raises ProviderError."""
    async with AsyncExitStack() as stack:
        access, headers = access_to(model), {}
        if not access:
            from serve_app.local.server import serving

            access = Access(*await stack.enter_async_context(serving(model)))
            headers["connection"] = "close"  # it hangs up after a stream, whatever it announces
        if access.key:
            headers["authorization"] = f"Bearer {access.key}"
        endpoint = Endpoint(URL(f"{access.base_url}/chat/completions"), headers, access.key)
        limit = "max_completion_tokens" if access.base_url == OPENAI_URL else "max_tokens"
        yield ChatCompletions(http, endpoint, model.name, limit)
