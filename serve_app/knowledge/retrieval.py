"""Finds the passages for a question: by meaning and keyword, or along the graph from there."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

from serve_app.config import Config
from serve_app.events import Progress, Source, Sources
from serve_app.knowledge.embedding import Embedder, Vectors, open_embedder
from serve_app.knowledge.follow_up import Probe, in_context, ranked, topic_of
from serve_app.knowledge.graph.beam import Beam
from serve_app.knowledge.graph.facts import triples_of
from serve_app.knowledge.index.cache import Indexes
from serve_app.knowledge.index.snapshot import Index
from serve_app.knowledge.store import Store
from serve_app.requests import DocumentRagRequest, GraphRagRequest
from serve_app.service import Stream


class Retriever:
    def __init__(self, indexes: Indexes, embedder: Embedder, thread: Executor) -> None:
        self._indexes = indexes
        self._embedder = embedder
        self._thread = thread

    async def find(self, workspace: str, request: DocumentRagRequest) -> Stream:
        """`Progress`, and last `Sources`. Raises at once if the collection has no passages."""
        index = await self._indexes.current(workspace, request.collection)
        apart = partial(asyncio.get_running_loop().run_in_executor, self._thread)
        yield Progress("searching")
        topic = topic_of(request.messages)
        texts = [request.query, topic] if topic else [request.query]
        vectors = await self._embedder.embed_queries(texts)
        # Each hand-over to a thread costs about as much as a step, so steps go together.
        probe = partial(_probe, index, texts, vectors)
        if not isinstance(request, GraphRagRequest):
            yield await apart(lambda: _matches(index, request, probe()))
            return
        yield Progress("following links")
        beam = await apart(lambda: Beam(index, request, *probe()))
        while remainders := beam.remainders():
            vectors = await self._embedder.embed_queries(remainders)
            await apart(beam.extend, dict(zip(remainders, vectors, strict=True)))
        yield await apart(_reached, index, request, beam)


def _probe(index: Index, texts: list[str], vectors: Vectors) -> Probe:
    """The texts are the question, and the conversation's topic if there is one."""
    own, *topic = map(Probe, vectors, map(index.keyword_scores, texts))
    return in_context(index, texts[0], own, *topic) if topic else own


def _matches(index: Index, request: DocumentRagRequest, probe: Probe) -> Sources:
    best = ranked(index, probe, request.doc_limit)
    rows, scores = (each[: request.doc_limit].tolist() for each in best)
    return Sources(_sources(index.passages(rows), scores))


def _reached(index: Index, request: GraphRagRequest, beam: Beam) -> Sources:
    rows, scores, path = beam.result()
    passages = index.passages(rows)
    return Sources(_sources(passages, scores), path, triples_of(passages, path, request))


def _sources(passages: Sequence[dict[str, Any]], scores: Sequence[float]) -> tuple[Source, ...]:
    return tuple(
        Source(each["document_id"], each["title"], each["text"], round(score, 4), each["page"])
        for each, score in zip(passages, scores, strict=True)
    )


@asynccontextmanager
async def open_retriever(config: Config) -> AsyncIterator[Retriever]:
    async with (
        open_embedder(config.embedding, quick=True) as embedder,
        aclosing(Indexes(Store(config))) as kept,
    ):
        # Searches hold the interpreter's lock, so a second thread would only slow the first.
        with ThreadPoolExecutor(1, "search") as thread:
            yield Retriever(kept, embedder, thread)
