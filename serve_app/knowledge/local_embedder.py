"""Shares this machine's cores among the texts that wait for a local embedding model."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

import loky  # type: ignore[import-untyped]
import numpy as np

from serve_app.errors import SetupError
from serve_app.knowledge import encoder
from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.embedding_files import model_folder, usage_of
from serve_app.knowledge.settings import EmbeddingConfig

# Short texts share a run up to this size with their padding, since a run of a few tokens
# spends its time fetching the weights. Longer ones gain nothing from company.
_RUN_CHARACTERS = 800


class LocalEmbedder:
    """Questions have threads of their own, so that they never queue behind an ingest."""

    def __init__(self, config: EmbeddingConfig, quick: bool = False) -> None:
        """Blocks."""
        folder = model_folder(config.name)
        self._usage = usage_of(folder, config)
        self._encoder = encoder.load(folder, quick)
        prefixes = (self._usage.query_prefix, self._usage.passage_prefix)
        if max(map(self._encoder.count, prefixes)) > self._usage.window // 2:
            raise SetupError("an embedding prefix takes over half of embedding.window")
        self._passages, self._questions = _Lane(self._encode), _Lane(self._encode)

    async def dimensions(self) -> int:
        return self._encoder.dimensions

    def fits(self, text: str) -> bool:
        return self._encoder.count(self._usage.passage_prefix + text) <= self._usage.window

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return await self._embed(self._passages, self._usage.passage_prefix, texts)

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return await self._embed(self._questions, self._usage.query_prefix, texts)

    async def _embed(self, lane: "_Lane", prefix: str, texts: Sequence[str]) -> Vectors:
        # Longest first: neighbours then need little padding, and the cores finish together.
        order = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
        vectors = np.empty((len(texts), self._encoder.dimensions), np.float32)
        if texts:
            vectors[order] = await lane.embed([prefix + texts[at] for at in order])
        return vectors

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self._encoder.encode(texts, self._usage.window, self._usage.pooling)

    def close(self) -> None:
        self._passages.close()
        self._questions.close()


class _Lane:
    """A queue with a thread for each core. A free thread takes what waits, and awaits no more."""

    def __init__(self, encode: Callable[[Sequence[str]], Vectors]) -> None:
        self._encode = encode
        self._waiting: deque[tuple[str, Future[Vectors]]] = deque()
        self._lock = Lock()
        self._threads = ThreadPoolExecutor(loky.cpu_count(), "embedding")

    async def embed(self, texts: Sequence[str]) -> list[Vectors]:
        jobs = [(text, Future[Vectors]()) for text in texts]
        with self._lock:
            self._waiting.extend(jobs)
        for _ in jobs:
            self._threads.submit(self._run)
        return await asyncio.gather(*(asyncio.wrap_future(future) for _, future in jobs))

    def _run(self) -> None:
        if not (jobs := self._take()):
            return
        try:
            vectors = self._encode([text for text, _ in jobs])
        except Exception as error:
            for _, future in jobs:
                future.set_exception(error)
        else:
            for (_, future), vector in zip(jobs, vectors, strict=True):
                future.set_result(vector)

    def _take(self) -> list[tuple[str, Future[Vectors]]]:
        jobs: list[tuple[str, Future[Vectors]]] = []
        longest = 1
        with self._lock:
            while self._waiting:
                text, future = self._waiting[0]
                longest = max(longest, len(text))
                if jobs and longest * (len(jobs) + 1) > _RUN_CHARACTERS:
                    break
                self._waiting.popleft()
                if future.set_running_or_notify_cancel():
                    jobs.append((text, future))
        return jobs

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        while jobs := self._take():
            for _, future in jobs:
                future.set_exception(RuntimeError("the embedding model is closed"))
