"""Ingestion's rate as a share of the embedding model's bare rate: `python -m benchmarks.ingestion`.

The library runs in this process. Bare and ingesting rounds alternate, so noise reaches both.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

from benchmarks.library import config_for
from serve_app.cli.ingest import MOST_AT_ONCE
from serve_app.config import Config
from serve_app.knowledge.embedding import open_embedder
from serve_app.knowledge.tasks import in_parallel
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process

WORDS = "the a river town mill bridge north old stone rises crosses built in of near valley road"


def _file(name: str, content: str) -> IngestRequest:
    return IngestRequest(document_id=name, filename=name, content=content.encode())


def _json_lines(name: str, texts: list[str]) -> list[IngestRequest]:
    lines = (json.dumps({"id": f"{name}-{at}", "text": text}) for at, text in enumerate(texts))
    return [_file(f"{name}.jsonl", "\n".join(lines))]


def _long_file(name: str, texts: list[str]) -> list[IngestRequest]:
    return [_file(f"{name}.txt", "\n\n".join(texts))]


def _small_files(name: str, texts: list[str]) -> list[IngestRequest]:
    return [_file(f"{name}/{at}.txt", text) for at, text in enumerate(texts)]


SHAPES = {"JSON Lines": _json_lines, "one long file": _long_file, "small files": _small_files}


async def _seconds(work: Callable[[], Awaitable[object]]) -> tuple[float, float]:
    clock, cpu = time.perf_counter(), time.process_time()
    await work()
    return time.perf_counter() - clock, time.process_time() - cpu


async def measure(config: Config, passages: int, rounds: int) -> None:
    chance = random.Random(0)
    async with in_process(config, "library") as services, open_embedder(config.embedding) as model:

        async def send(request: IngestRequest) -> None:
            await collect(services["library"](request, Caller()))

        await send(_file("warm.txt", WORDS))
        for shape, files_of in SHAPES.items():
            clock, cpu = [], []
            for number in range(rounds):
                texts = [" ".join(chance.choices(WORDS.split(), k=120)) for _ in range(passages)]
                files = files_of(f"round{number}", texts)
                bare = await _seconds(partial(model.embed, texts))
                whole = await _seconds(partial(in_parallel, send, files, MOST_AT_ONCE))
                clock.append(bare[0] / whole[0])
                cpu.append(bare[1] / whole[1])
            print(f"{shape}: {median(clock):.2f} of the bare rate ({median(cpu):.2f} by CPU time)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        asyncio.run(measure(config_for(data), **vars(options)))


if __name__ == "__main__":
    main()
