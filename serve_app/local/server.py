"""llama.cpp's server, on a loopback port that only this process has the key to."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.local.files import fetch

SLOTS = 4
_ERRORS_ONLY = 1
_BATCH_TOKENS = 64  # between batches, other streams get a token and a hang-up is noticed


@asynccontextmanager
async def serving(model: ModelConfig) -> AsyncIterator[tuple[str, str]]:
    """Gives the base URL of a Chat Completions API, and its key."""
    key = secrets.token_urlsafe(32)
    # The server has no `close`: it stops when its last reference goes, and this is the only one.
    running = [await asyncio.to_thread(_start, model, key)]
    try:
        address = running[0].listening_address
        await _check_window(model, address, key)
        yield f"{address}/v1", key
    finally:
        await asyncio.to_thread(running.clear)


def _start(model: ModelConfig, key: str) -> Any:
    import loky  # type: ignore[import-untyped]
    import xllamacpp

    path = fetch(model.name)
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.model_alias = {model.name}
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui = params.endpoint_slots = False
    params.offline = True
    params.verbosity = _ERRORS_ONLY
    params.n_parallel, params.n_ctx, params.kv_unified = SLOTS, SLOTS * model.window, False
    params.ctx_shift = False  # so an answer that fills the window ends there, with `length`
    params.cache_ram_mib = 0  # else it keeps up to 8 GiB of past prompts
    params.sampling.temp = 0.2  # at llama.cpp's 0.8, small models stray from their sources
    params.sse_ping_interval = 1  # an open stream holds up a shutdown until its next ping
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    # Its threads wait for each other, so one that shares a core with the server slows them all.
    threads = max(1, loky.cpu_count(only_physical_cores=True) - 1)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    # The constructor holds the GIL, so the slow part of loading is done before it, or left out.
    params.warmup = False
    _bring_into_page_cache(path)
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise SetupError(
            f"llama.cpp cannot load {path}; if it is incomplete, delete it and "
            "download it again; if memory is short, lower context_window or name a smaller model"
        ) from None


def _bring_into_page_cache(path: Path) -> None:
    scratch = bytearray(2**22)
    with path.open("rb", buffering=0) as file:
        while file.readinto(scratch):
            pass


async def _check_window(model: ModelConfig, address: str, key: str) -> None:
    """llama.cpp quietly shrinks a slot to the length that the model was trained on."""
    headers = {"authorization": f"Bearer {key}"}
    async with aiohttp.request("GET", f"{address}/props", headers=headers) as response:
        held = (await response.json())["default_generation_settings"]["n_ctx"]
    if held < model.window:
        raise SetupError(f"{model.id} holds {held} tokens; set its context_window to that or less")
