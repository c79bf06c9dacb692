"""Checks and opens a model of any kind: a vendor's, a user's generator or a vLLM engine."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field

from serve_app.config import VLLM_ENGINE, Config, ModelConfig
from serve_app.errors import SetupError
from serve_app.llm import custom, providers, vllm_engine
from serve_app.llm.health import Health
from serve_app.llm.http import Http
from serve_app.requests import LlmRequest
from serve_app.service import Stream

Adapter = Callable[[LlmRequest], Stream]


@dataclass(frozen=True)
class Model:
    key: str
    config: ModelConfig
    adapter: Adapter
    health: Health = field(default_factory=Health)


def check(model: ModelConfig) -> None:
    """Raises SetupError for what the model lacks. It contacts nobody."""
    built_in = (*providers.PROVIDERS, VLLM_ENGINE)
    if model.generator:
        if model.provider in built_in:
            raise SetupError(f"{model.id} has a generator, so give its provider a name of your own")
        custom.load(model.generator)
    elif model.provider == VLLM_ENGINE:
        vllm_engine.check(model)
    elif model.provider in built_in:
        providers.check(model)
    else:
        raise SetupError(
            f"unknown provider {model.provider!r}; give the model a generator, "
            f"or use one of {', '.join(built_in)}"
        )


@asynccontextmanager
async def open_models(config: Config) -> AsyncIterator[dict[str, Model]]:
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aclosing(Http()))
        models = {}
        for key, model in config.models.items():
            await asyncio.to_thread(check, model)
            if model.generator:
                adapter = custom.adapter(custom.load(model.generator), model)
            elif model.provider == VLLM_ENGINE:
                engine = vllm_engine.open_adapter(model, config.engine_devices[key])
                adapter = await stack.enter_async_context(engine)
            else:
                adapter = await stack.enter_async_context(providers.open_adapter(model, http))
            models[key] = Model(key, model, adapter)
        yield models
