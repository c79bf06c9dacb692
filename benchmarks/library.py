"""Keeps the benchmark's two collections in the user's cache, since embedding them takes minutes."""

import asyncio
import hashlib
import json
import shutil
import sys
from pathlib import Path

import platformdirs

from benchmarks import corpus, filler
from serve_app.config import Config
from serve_app.knowledge.rows import schema
from serve_app.knowledge.store import FORMAT_VERSION, Store
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process

# Beside `default`, and this many times its size.
LARGE, LARGE_TIMES = "large", 10


def json_lines(records: list[dict[str, str]]) -> bytes:
    return "\n".join(map(json.dumps, records)).encode()


def config_for(data: Path | str) -> Config:
    """No language model is called, and this one is not loaded."""
    unused = {"model": "openai:x", "models": {"openai:x": {"base_url": "http://127.0.0.1:1"}}}
    return Config.checked(unused | {"data": str(data)})


def prepared(size: int) -> Path:
    """A folder for `--data`, to be copied and not changed."""
    passages = json_lines(corpus.Corpus(size).passages())
    makers = (config_for(".").embedding.identity, FORMAT_VERSION, str(schema(1)), LARGE_TIMES)
    digest = hashlib.sha256(passages + repr(makers).encode() + Path(filler.__file__).read_bytes())
    folder = platformdirs.user_cache_path("headwater") / "bench" / digest.hexdigest()[:16]
    if not folder.exists():
        print(f"Embedding {size:,} passages, once, into {folder} ...", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        asyncio.run(_build(config_for(partial), passages, size))
        partial.rename(folder)
    return folder


async def _build(config: Config, passages: bytes, size: int) -> None:
    request = IngestRequest(document_id="corpus", filename="corpus.jsonl", content=passages)
    async with in_process(config, "library") as services:
        await collect(services["library"](request, Caller()))
    await filler.fill(Store(config), LARGE, "default", size * LARGE_TIMES)
