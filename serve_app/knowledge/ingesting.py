"""Stores the documents of one file, in batches that keep the embedding model busy."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import MOST_PASSAGES, Document, Passage
from serve_app.knowledge.embedding import Embedder, Vectors
from serve_app.knowledge.lookups import Lookups, Stored
from serve_app.knowledge.rows import Cut, Extracted, rows_of
from serve_app.knowledge.splitting import split
from serve_app.knowledge.store import Store
from serve_app.knowledge.tasks import Report, in_parallel
from serve_app.knowledge.writing import Writer

# A batch is looked up and committed together. One is cut and one written while one is embedded.
BATCH_DOCUMENTS = 512
_BATCH_CHARACTERS = 400_000
_BATCHES_AT_ONCE = 3
# Between two slices, progress is reported and other uploads have their turn at the model.
SLICE = 64
_SLICES_AT_ONCE = 2
# Cutting happens in a thread, which can be stopped only between steps.
_CUT_STEP = 1024

Status = Literal["added", "replaced", "unchanged"]


class Outcome(TypedDict):
    document_id: str
    status: Status
    passages: int
    warnings: NotRequired[list[str]]


class Ingestion:
    def __init__(
        self,
        store: Store,
        lookups: Lookups,
        writer: Writer,
        embedder: Embedder,
        workspace: str,
        collection: str,
        report: Report,
    ) -> None:
        self._store = store
        self._lookups = lookups
        self._writer = writer
        self._embedder = embedder
        self._where = (workspace, collection)
        self._report = report
        self._model_turn = asyncio.Lock()
        self._outcomes: dict[str, Outcome] = {}
        self._documents = 0

    async def run(self, documents: Sequence[Document]) -> list[Outcome]:
        self._documents = len(documents)
        with self._writer.expecting(*self._where):
            await in_parallel(self._store_batch, _batches(documents), _BATCHES_AT_ONCE)
        return [self._outcomes[document.id] for document in documents]

    async def _store_batch(self, batch: list[Document]) -> None:
        fingerprints = await asyncio.to_thread(lambda: {d.id: d.fingerprint() for d in batch})
        stored = await self._lookups.stored(*self._where, fingerprints)
        statuses = {d.id: _status(stored.get(d.id), fingerprints[d.id]) for d in batch}
        passages = {name: stored[name].passages for name in statuses if name in stored}
        if changed := [document for document in batch if statuses[document.id] != "unchanged"]:
            replaced = [document.id for document in changed if document.id in stored]
            cuts = await self._cut(changed, fingerprints)
            vectors, extracted = await self._reusable(replaced)
            texts = [passage.text for cut in cuts for passage in cut.passages]
            await self._embed_missing(texts, vectors)
            rows = await asyncio.to_thread(
                lambda: rows_of(cuts, np.stack([vectors[text] for text in texts]), extracted)
            )
            passages |= {cut.document.id: len(cut.passages) for cut in cuts}
            for held in (vectors, texts, cuts):
                held.clear()
            await self._writer.put(*self._where, rows, replaces=bool(replaced))
        for document in batch:
            name, status = document.id, statuses[document.id]
            self._outcomes[name] = Outcome(document_id=name, status=status, passages=passages[name])
            if document.warnings:
                self._outcomes[name]["warnings"] = list(document.warnings)
        if len(batch) < self._documents:
            self._report(self._documents_stored())

    async def _cut(self, documents: list[Document], fingerprints: dict[str, str]) -> list[Cut]:
        cuts = [Cut(document, fingerprints[document.id], []) for document in documents]
        pieces = ((cut, p) for cut in cuts for p in split(cut.document, self._embedder.fits))
        while True:
            step = await asyncio.to_thread(list[tuple[Cut, Passage]], islice(pieces, _CUT_STEP))
            for cut, passage in step:
                cut.passages.append(passage)
                if len(cut.passages) > MOST_PASSAGES:
                    cause = f"has over {MOST_PASSAGES:,} passages; split it"
                    raise HeadwaterError("too-large", f"document {cut.document.id!r} {cause}")
            if len(step) < _CUT_STEP:
                break
            if self._documents == 1:
                self._report(f"cut {len(cuts[0].passages):,} passages so far")
        if empty := next((cut.document.id for cut in cuts if not cut.passages), None):
            raise HeadwaterError("invalid-request", f"document {empty!r} has no text")
        return cuts

    async def _reusable(
        self, ids: list[str]
    ) -> tuple[dict[str, Vectors], dict[str, Extracted | None]]:
        """The vectors and extracted triples that these documents have now, by passage text."""
        if not (ids and (collection := await self._store.find(*self._where))):
            return {}, {}
        rows = await collection.read(["text", "vector", "extracted"], document_id=ids)

        def by_text() -> tuple[dict[str, Any], dict[str, Any]]:
            texts = rows["text"].to_pylist()
            numbers = rows["vector"].combine_chunks().flatten().to_numpy()
            vectors = zip(texts, numbers.reshape(-1, collection.dimensions), strict=True)
            extracted = zip(texts, rows["extracted"].to_pylist(), strict=True)
            return dict(vectors), {text: found for text, found in extracted if found is not None}

        return await asyncio.to_thread(by_text)

    async def _embed_missing(self, texts: list[str], vectors: dict[str, Vectors]) -> None:
        missing = [text for text in dict.fromkeys(texts) if text not in vectors]
        done = 0

        async def embed(start: int) -> None:
            nonlocal done
            some = missing[start : start + SLICE]
            vectors.update(zip(some, await self._embedder.embed(some), strict=True))
            done += len(some)
            if len(missing) > SLICE:
                self._report_embedded(done, len(missing))

        async with self._model_turn:
            await in_parallel(embed, range(0, len(missing), SLICE), _SLICES_AT_ONCE)

    def _report_embedded(self, done: int, passages: int) -> None:
        message = f"embedded {done:,} of {passages:,} passages"
        if self._documents > 1:
            message = (
                f"{self._documents_stored()}; embedded {done:,} of the next {passages:,} passages"
            )
        self._report(message)

    def _documents_stored(self) -> str:
        return f"stored {len(self._outcomes):,} of {self._documents:,} documents"


def _status(stored: Stored | None, fingerprint: str) -> Status:
    if stored is None:
        return "added"
    return "unchanged" if stored.fingerprint == fingerprint else "replaced"


def _batches(documents: Sequence[Document]) -> Iterator[list[Document]]:
    batch: list[Document] = []
    characters = 0
    for document in documents:
        batch.append(document)
        characters += sum(len(section.text) for section in document.sections)
        if len(batch) == BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
