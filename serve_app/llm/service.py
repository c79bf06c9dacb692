"""The LLM service: picks the model, and holds it to its timeouts."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field

from msgspec.structs import replace
from yarl import URL

from serve_app.config import Config, ModelConfig
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Started
from serve_app.llm.chat_completions import ChatCompletions
from serve_app.llm.http import Endpoint, Http
from serve_app.llm.providers import OPENAI_URL, Access, access_to
from serve_app.llm.watchdog import Watchdog
from serve_app.requests import Caller, LlmRequest
from serve_app.service import Service, Stream

MAX_ERROR_CHARACTERS = 500


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    adapter: Callable[[LlmRequest], Stream]
    key: str | None = field(repr=False)

    async def stream(self, request: LlmRequest) -> Stream:
        config, started = self.config, False
        try:
            with Watchdog() as watchdog:
                watchdog.expect(config.first_token_timeout)
                async with aclosing(self.adapter(request)) as events:
                    async for event in events:
                        watchdog.rest()
                        if not started:
                            started = True
                            yield Started(config.name)
                        yield replace(event, model=config.name) if type(event) is Done else event
                        watchdog.expect(config.token_timeout)
        except TimeoutError:
            setting = "token_timeout" if started else "first_token_timeout"
            message = f"{config.id}: no token for {getattr(config, setting):g} s ({setting})"
            raise HeadwaterError("timeout", message, retryable=True) from None
        except HeadwaterError as error:
            cause = error.message.replace(self.key, "[key]") if self.key else error.message
            message = f"{config.id}: {cause[:MAX_ERROR_CHARACTERS]}"
            raise HeadwaterError(error.code, message, error.retryable) from error


@asynccontextmanager
async def open_service(config: Config) -> AsyncIterator[Service[LlmRequest]]:
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aclosing(Http()))
        models = {model: await _open(model, http, stack) for model in config.models.values()}

        def llm(request: LlmRequest, caller: Caller) -> Stream:
            return models[config.model_named(request.model)].stream(request)

        yield llm


async def _open(model: ModelConfig, http: Http, stack: AsyncExitStack) -> Model:
    access, headers = access_to(model), {}
    if not access:
        from serve_app.local.server import serving

        access = Access(*await stack.enter_async_context(serving(model)))
        headers["connection"] = "close"  # it hangs up after a stream, whatever it announces
    if access.key:
        headers["authorization"] = f"Bearer {access.key}"
    endpoint = Endpoint(URL(f"{access.base_url}/chat/completions"), headers)
    # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
    limit_field = "max_completion_tokens" if access.base_url == OPENAI_URL else "max_tokens"
    return Model(model, ChatCompletions(http, endpoint, model.name, limit_field), access.key)
