"""Recall and speed of a real server's search: `python -m benchmarks.retrieval FOLDER...`.

A folder has passages.jsonl, of {id, title, text}, and questions.jsonl, of {question, gold: [ids]}.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any, TypeVar

import aiohttp

from benchmarks import servers
from benchmarks.filler import fill
from benchmarks.servers import HEADWATER
from serve_app.config import Config
from serve_app.knowledge.embedding import Embedder, open_embedder
from serve_app.knowledge.store import Store

MODES = ("document", "graph")
TOP = 5

T = TypeVar("T")
Record = dict[str, Any]


def _records(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


async def _timed(work: Awaitable[T]) -> tuple[T, float]:
    start = time.perf_counter()
    return await work, time.perf_counter() - start


@dataclass
class Bench:
    url: str
    http: aiohttp.ClientSession
    embedder: Embedder
    store: Store
    scratch: Path

    async def ingest(self, name: str, passages: list[Record]) -> None:
        file = self.scratch / f"{name}.jsonl"
        file.write_text("\n".join(map(json.dumps, passages)))
        command = [*HEADWATER, "ingest", str(file), "-u", self.url, "-C", name]
        await asyncio.to_thread(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)

    async def search(self, name: str, mode: str, query: str) -> set[str]:
        request = {"query": query, "collection": name, "mode": mode, "limit": TOP}
        async with self.http.post(f"{self.url}/api/v1/search", json=request) as reply:
            if not reply.ok:
                raise SystemExit(await reply.text())
            return {each["document_id"] for each in (await reply.json())["results"]}

    async def ask_all(self, name: str, mode: str, questions: list[Record]) -> tuple[float, str]:
        """Recall, and the median time. Each search follows a bare embedding of its question."""
        recalls, searches, embeddings = [], [], []
        for each in questions:
            embeddings.append((await _timed(self.embedder.embed_queries([each["question"]])))[1])
            found, seconds = await _timed(self.search(name, mode, each["question"]))
            searches.append(seconds)
            recalls.append(len(found & set(map(str, each["gold"]))) / len(each["gold"]))
        search, embedding = median(searches) * 1000, median(embeddings) * 1000
        speed = f"{search:.1f} ms, {search / embedding:.1f} times the embedding's {embedding:.1f}"
        return 100 * mean(recalls), speed

    async def stored(self, name: str) -> list[Record]:
        collection = await self.store.find("default", name)
        assert collection
        rows: list[Record] = (await collection.read(["title", "text", "vector"])).to_pylist()
        return rows

    async def quality(self, name: str, passages: list[Record], questions: list[Record]) -> None:
        _, seconds = await _timed(self.ingest(name, passages))
        texts = [each["text"] for each in await self.stored(name)]
        _, bare_seconds = await _timed(self.embedder.embed(texts))
        rate, bare = len(texts) / seconds, len(texts) / bare_seconds
        print(f"  ingestion: {rate:.0f} passages/s, {rate / bare:.2f} of the bare {bare:.0f}")
        for mode in MODES:
            recall, speed = await self.ask_all(name, mode, questions)
            print(f"  {mode}: recall@{TOP} {recall:.1f}; {speed}")

    async def scale(self, model: str, size: int, questions: list[Record]) -> None:
        name, query = f"scale-{size}", questions[0]["question"]
        await fill(self.store, name, model, size)
        for mode in MODES:
            _, load = await _timed(self.search(name, mode, query))
            _, speed = await self.ask_all(name, mode, questions)
            await self.ingest(name, [{"id": mode, "title": mode, "text": query}])
            found, update = await _timed(self.search(name, mode, query))
            if mode not in found:
                raise SystemExit("the new document was not found")
            print(f"  {mode}: {speed}; loading {load:.1f} s; after a new one {update * 1e3:.0f} ms")


async def measure(url: str, scratch: Path, folders: list[Path], sizes: list[int]) -> None:
    config = Config.checked({"data": str(scratch / "data")})
    async with open_embedder(config.embedding) as embedder, aiohttp.ClientSession() as http:
        bench = Bench(url, http, embedder, Store(config), scratch)
        await bench.ingest("warm", [{"id": "warm", "text": "The first ingest starts its workers."}])
        for number, folder in enumerate(folders):
            passages = _records(folder / "passages.jsonl")
            questions = _records(folder / "questions.jsonl")
            print(f"{folder.name}, with titles")
            await bench.quality(f"titled-{number}", passages, questions)
            print(f"{folder.name}, without titles")
            untitled = [{"id": each["id"], "text": each["text"]} for each in passages]
            await bench.quality(f"untitled-{number}", untitled, questions)
        for size in sizes:
            print(f"{size:,} passages made from {folders[0].name}")
            await bench.scale("titled-0", size, _records(folders[0] / "questions.jsonl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--scale", action="store_true", help="also time large collections")
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, servers.mock_model() as model_url:
        port, env = servers.free_port(), {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "bench"}
        up = [*HEADWATER, "up", "--model=openai:mock", "--port", port, "--data", f"{scratch}/data"]
        with servers.started(up, port, "/healthz", env) as server:
            sizes = options.sizes if options.scale else []
            asyncio.run(measure(server.url, Path(scratch), options.folders, sizes))


if __name__ == "__main__":
    main()
