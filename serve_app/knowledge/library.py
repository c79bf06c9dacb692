"""The library service: stores an uploaded file as passages that can be searched."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from itertools import islice
from typing import Any

import numpy as np

from serve_app.config import Config
from serve_app.events import Done, Progress, Result
from serve_app.knowledge.documents import Document, Passage
from serve_app.knowledge.embedding import Embedder, Vectors, open_embedder
from serve_app.knowledge.readers import read
from serve_app.knowledge.splitting import split
from serve_app.knowledge.store import Store
from serve_app.knowledge.writing import Writer
from serve_app.requests import Caller, IngestRequest, PromptRequest
from serve_app.service import Service, Stream

# Between two batches, progress is reported and other uploads have their turn at the model.
BATCH = 64


class Library:
    def __init__(self, store: Store, writer: Writer, embedder: Embedder) -> None:
        self._store = store
        self._writer = writer
        self._embedder = embedder

    async def ingest(self, request: IngestRequest, caller: Caller) -> Stream:
        documents = await asyncio.to_thread(read, request)
        outcomes = []
        for document in documents:
            existing = await self._store.find(caller.workspace, request.collection)
            stored = await existing.stored(document.id) if existing else None
            if stored and stored.fingerprint == await asyncio.to_thread(document.fingerprint):
                outcomes.append(_outcome(document, "unchanged", stored.passages))
                continue
            passages: list[Passage] = []
            batches: list[Vectors] = []
            remaining = split(document, self._embedder.fits)
            while batch := await asyncio.to_thread(list[Passage], islice(remaining, BATCH)):
                if passages:
                    yield Progress(f"embedded {len(passages):,} passages of {document.title}")
                batches.append(await self._embedder.embed([passage.text for passage in batch]))
                passages += batch
            vectors = await asyncio.to_thread(np.concatenate, batches)
            async with self._writer.turn(caller.workspace, request.collection) as collection:
                replaced = await collection.put(document, passages, vectors)
            outcomes.append(_outcome(document, "replaced" if replaced else "added", len(passages)))
        yield Result({"documents": outcomes})
        yield Done()


def _outcome(document: Document, status: str, passages: int) -> dict[str, Any]:
    return {"document_id": document.id, "status": status, "passages": passages}


@asynccontextmanager
async def open_service(
    config: Config, prompt: Service[PromptRequest]
) -> AsyncIterator[Service[IngestRequest]]:
    async with open_embedder(config.embedding) as embedder:
        store = Store(config, await embedder.dimensions())
        async with aclosing(Writer(store)) as writer:
            yield Library(store, writer, embedder).ingest
