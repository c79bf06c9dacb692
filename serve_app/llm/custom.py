"""A user's own provider: one generator, which is given the request and the model's config."""

import asyncio
import importlib.util
import inspect
import logging
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Done, Failed, Reasoning, Text, ToolCall
from serve_app.requests import LlmRequest
from serve_app.service import Stream

Provider = Callable[[LlmRequest, ModelConfig], Any]
_EXHAUSTED = object()

logger = logging.getLogger(__name__)


def load(path: str) -> Provider:
    """`path` is FILE.py:FUNCTION or MODULE:FUNCTION."""
    place, _, name = path.rpartition(":")
    try:
        module = _run_file(place) if place.endswith(".py") else importlib.import_module(place)
        provider: Provider = getattr(module, name)
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"cannot load {path}: {type(error).__name__}: {cause}") from error
    function = inspect.unwrap(provider)
    if not (inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)):
        raise SetupError(f"{path} is not a generator: it must `yield` its answer")
    try:
        inspect.signature(provider, follow_wrapped=False).bind("request", "model")
    except TypeError:
        raise SetupError(f"{path} must take two arguments: the request and the model") from None
    return provider


@cache
def _run_file(path: str) -> ModuleType:
    # Under its bare name, a user's `openai.py` would stand in for the library.
    spec = importlib.util.spec_from_file_location(f"_provider_{Path(path).stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def adapter(provider: Provider, model: ModelConfig) -> Callable[[LlmRequest], Stream]:
    async def stream(request: LlmRequest) -> Stream:
        done, called_tool = None, False
        try:
            pieces = provider(request, model)
            async with aclosing(
                _in_thread(pieces) if inspect.isgenerator(pieces) else pieces
            ) as it:
                async for piece in it:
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


async def _in_thread(pieces: Generator[Any, Any, Any]) -> AsyncGenerator[Any, None]:
    """Each stream has a thread of its own: a shared pool would cap the streams."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "provider")
    try:
        while (
            piece := await loop.run_in_executor(thread, next, pieces, _EXHAUSTED)
        ) is not _EXHAUSTED:
            yield piece
    finally:
        thread.submit(pieces.close)  # runs when the step that may be blocking it returns
        thread.shutdown(wait=False)
