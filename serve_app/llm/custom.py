"""A user's own provider: one generator, which is given the request and the model's config."""

import inspect
import logging
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Done, Failed, Reasoning, Text, ToolCall
from serve_app.requests import LlmRequest
from serve_app.service import Stream
from serve_app.user_code import in_thread, loading

Provider = Callable[[LlmRequest, ModelConfig], Any]

logger = logging.getLogger(__name__)


def load(path: str) -> Provider:
    """`path` is FILE.py:FUNCTION or MODULE:FUNCTION."""
    with loading(path) as named:
        provider: Provider = named
    function = inspect.unwrap(provider)
    if not (inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)):
        raise SetupError(f"{path} is not a generator: it must `yield` its answer")
    try:
        inspect.signature(provider, follow_wrapped=False).bind("request", "model")
    except TypeError:
        raise SetupError(f"{path} must take two arguments: the request and the model") from None
    return provider


def adapter(provider: Provider, model: ModelConfig) -> Callable[[LlmRequest], Stream]:
    async def stream(request: LlmRequest) -> Stream:
        done, called_tool = None, False
        try:
            pieces = provider(request, model)
            if inspect.isgenerator(pieces):
                pieces = in_thread(pieces)  # its own: a shared pool would cap the streams
            async with aclosing(pieces):
                async for piece in pieces:
                    match piece:
                        case "" | Text("") | Reasoning(""):
                            pass
                        case str():
                            yield Text(piece)
                        case Text(str()) | Reasoning(str()):
                            yield piece
                        case ToolCall(str(), str(), str()):
                            called_tool = True
                            yield piece
                        case Done():
                            done = piece
                            break
                        case Failed():
                            raise HeadwaterError.of(piece)
                        case _:
                            raise _not_an_answer(piece)
        except HeadwaterError:
            raise
        except (Exception, SystemExit) as error:
            # Its text may hold a key, so only the log gets that.
            logger.exception("the generator of %s failed", model.id)
            message = f"its generator raised {type(error).__name__}; the log has more"
            passing = isinstance(error, ConnectionError | TimeoutError)
            raise HeadwaterError("provider", message, retryable=passing) from error
        yield done or Done("tool_calls" if called_tool else "stop")

    return stream


def _not_an_answer(piece: object) -> HeadwaterError:
    allowed = "a str, a Text, Reasoning or ToolCall of strings, or an ending"
    return HeadwaterError(
        "provider", f"its generator yielded {type(piece).__name__}, not {allowed}"
    )
