"""Finds the passages for a question, by meaning and by keyword together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import pyarrow as pa

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Source
from serve_app.knowledge.collection import Collection
from serve_app.knowledge.embedding import Embedder, Vectors, open_embedder
from serve_app.knowledge.store import Store

# A score is this share of BM25, as a fraction of the best match's, and the rest of the cosine.
KEYWORD_SHARE = 0.3
_FEWEST_CANDIDATES = 20


class Retriever:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store = store
        self._embedder = embedder

    async def search(self, workspace: str, name: str, query: str, limit: int) -> list[Source]:
        """The best passages of a collection, best first. Raises if it has none."""
        candidates = max(limit, _FEWEST_CANDIDATES)
        # The model works while the store does.
        embedding = asyncio.create_task(self._embedder.embed([query]))
        try:
            collection = await self._filled(workspace, name)
            matching = await collection.matching(query, candidates)
            [vector] = await embedding
        finally:
            embedding.cancel()
        nearest = await collection.nearest(vector, candidates)
        return _ranked(nearest, matching, vector)[:limit]

    async def _filled(self, workspace: str, name: str) -> Collection:
        collection = await self._store.find(workspace, name)
        if collection is None or await collection.is_empty():
            raise HeadwaterError(
                "not-found",
                f"collection {name!r} has no documents; add some with `headwater ingest`",
            )
        return collection


def _ranked(nearest: pa.Table, matching: pa.Table, query: Vectors) -> list[Source]:
    found = {row["key"]: _source(row, 1 - row["_distance"], 0) for row in nearest.to_pylist()}
    if rows := matching.drop_columns("vector").to_pylist():
        vectors = matching["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        best = max(row["_score"] for row in rows)
        for row, cosine in zip(rows, (vectors * query).sum(axis=1).tolist(), strict=True):
            found[row["key"]] = _source(row, cosine, row["_score"] / best)
    return sorted(found.values(), key=lambda source: (-source.score, source.document_id))


def _source(row: dict[str, Any], cosine: float, keywords: float) -> Source:
    score = (1 - KEYWORD_SHARE) * cosine + KEYWORD_SHARE * keywords
    return Source(row["document_id"], row["title"], row["text"], round(score, 4), row["page"])


@asynccontextmanager
async def open_retriever(config: Config) -> AsyncIterator[Retriever]:
    async with open_embedder(config.embedding) as embedder:
        yield Retriever(Store(config, embedder.dimensions), embedder)
