"""The providers that Headwater knows, by the name that comes before the colon of a model's id."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.adapters.base import Opening
from serve_app.llm.http import Http
from serve_app.llm.vendors import anthropic, azure, bedrock, compatible, local, ollama, vertex
from serve_app.requests import LlmRequest
from serve_app.service import Stream

_VENDORS: dict[str, Callable[[ModelConfig], Opening]] = {
    "local": local.local,
    "openai": compatible.openai,
    "azure-openai": azure.azure_openai,
    "azure-ai": azure.azure_ai,
    "anthropic": anthropic.anthropic,
    "vertex": vertex.vertex,
    "bedrock": bedrock.bedrock,
    "ollama": ollama.ollama,
    **compatible.PROFILES,
}
PROVIDERS = tuple(_VENDORS)


def check(model: ModelConfig) -> None:
    """Raises SetupError for what the model lacks. It contacts nobody."""
    _opening(model)


@asynccontextmanager
async def open_adapter(
    model: ModelConfig, http: Http
) -> AsyncIterator[Callable[[LlmRequest], Stream]]:
    """An adapter yields Text, Reasoning and ToolCall events and a Done, or raises ProviderError."""
    async with _opening(model) as adapter:
        yield partial(adapter.stream, http)


def _opening(model: ModelConfig) -> Opening:
    if model.provider not in _VENDORS:
        raise SetupError(f"unknown provider {model.provider!r}; use {', '.join(PROVIDERS)}")
    return _VENDORS[model.provider](model)
