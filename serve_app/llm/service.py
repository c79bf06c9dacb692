"""The LLM service: streams from the first model that answers, and holds it to its timeouts."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from msgspec.structs import replace

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Started
from serve_app.llm.attempts import Attempts, SilenceError
from serve_app.llm.models import Model, open_models
from serve_app.llm.required_call import requiring_a_call
from serve_app.llm.thinking import ThinkSplitter
from serve_app.llm.watchdog import Watchdog
from serve_app.observability.watch import answering
from serve_app.requests import Caller, LlmRequest
from serve_app.service import Service, Stream


@asynccontextmanager
async def open_service(config: Config) -> AsyncIterator[Service[LlmRequest]]:
    async with open_models(config) as models:
        routes = {name: [models[key] for key in config.fallback_order(name)] for name in models}

        def llm(request: LlmRequest, caller: Caller) -> Stream:
            return _answer(routes[config.known_key(request.model)], request)

        yield llm


async def _answer(route: Sequence[Model], request: LlmRequest) -> Stream:
    """One generator does it all, because every further layer would cost each token."""
    attempts = Attempts(route, once=not request.fallback)
    while True:
        model, thinking = attempts.model, ThinkSplitter()
        config, heard, started = model.config, False, False
        try:
            with Watchdog() as watchdog:
                watchdog.expect(config.first_token_timeout)
                events = model.adapter(request)
                if request.tools and request.tool_choice == "required":
                    events = requiring_a_call(events)
                async with aclosing(events):
                    async for received in events:
                        watchdog.rest()
                        heard = True
                        for event in (received,) if thinking.over else thinking.feed(received):
                            if not started:
                                started = True
                                model.health.answering()
                                answering(model.key)
                                yield Started(config.name, whole=not config.streaming)
                            if type(event) is Done:
                                model.health.finished()
                                event = replace(event, model=config.name)
                            yield event
                        watchdog.expect(config.token_timeout)
            return
        except TimeoutError:
            setting = "token_timeout" if heard else "first_token_timeout"
            message = f"no token for {getattr(config, setting):g} s ({setting})"
            failure: HeadwaterError = SilenceError("timeout", message, retryable=True)
        except HeadwaterError as error:
            failure = error
        if started:
            raise attempts.give_up(failure) from failure
        await attempts.recover(failure)
