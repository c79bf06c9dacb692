"""Loads and runs the Python that a user names in the config, such as a provider or a tool."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib import import_module, util
from types import ModuleType
from typing import Any

from serve_app.errors import SetupError

_END = object()


@contextmanager
def loading(path: str) -> Iterator[Any]:
    """Gives what FILE.py:NAME or MODULE:NAME names. What fails in the block is a failed load."""
    place, _, name = path.rpartition(":")
    try:
        yield getattr(_run_file(place) if place.endswith(".py") else import_module(place), name)
    except (Exception, SystemExit) as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"cannot load {path}: {type(error).__name__}: {cause}") from error


@cache
def _run_file(path: str) -> ModuleType:
    # Under its bare name, a user's `openai.py` would stand in for the library.
    name = f"headwater_user_{sha256(path.encode()).hexdigest()[:16]}"
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


async def in_thread(
    values: Generator[Any, Any, Any], pool: Executor | None = None
) -> AsyncGenerator[Any, None]:
    """Steps a plain generator in the pool, or else in a thread of its own."""
    threads = pool or ThreadPoolExecutor(1, "generator")

    def close(_: object) -> None:
        threads.submit(values.close)
        if not pool:
            threads.shutdown(wait=False)

    step = threads.submit(next, values, _END)
    try:
        while (value := await asyncio.wrap_future(step)) is not _END:
            yield value
            step = threads.submit(next, values, _END)
    finally:
        step.add_done_callback(close)  # a generator cannot be closed while it runs
