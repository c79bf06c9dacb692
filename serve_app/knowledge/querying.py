"""Reads a collection by a pattern of terms, or by a vector."""

import asyncio
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from serve_app.errors import HeadwaterError
from serve_app.knowledge.collection import Collection
from serve_app.knowledge.embedding import Embedder, Vectors
from serve_app.knowledge.kept.jobs import JobFiles, Line
from serve_app.knowledge.kept.records import Records
from serve_app.knowledge.rdf import tables, terms
from serve_app.knowledge.rdf.merging import ENTITY_PREFIX
from serve_app.knowledge.requests import MatchRequest, NearestRequest
from serve_app.knowledge.store import Store

Found = dict[str, Any]
_PASSAGE = ["document_id", "position", "title", "text"]
# Several passages may be about one entity.
_PASSAGES_PER_ENTITY = 4


class Queries:
    def __init__(
        self, store: Store, embedder: Embedder, backlog: JobFiles, records: Records
    ) -> None:
        self._store = store
        self._embedder = embedder
        self._backlog = backlog
        self._records = records
        # The triples that were last asked about, and the state that they were read in.
        self._last: tuple[object, pa.Table] = (None, tables.table_of([]))

    async def match(self, workspace: str, request: MatchRequest) -> pa.Table:
        """Also finds the triples that are accepted and not yet indexed."""
        line = Line(workspace, request.collection, "triples")
        # A job goes only once its rows are in, so jobs are read before rows.
        names = await asyncio.to_thread(self._backlog.names, line)
        collection = await self._find(workspace, request.collection, names)
        state = (line, names, collection and collection.edition)
        known, graph = self._last
        if state != known:
            jobs = self._backlog.read(line, names)
            parts = await asyncio.to_thread(lambda: [tables.table_of(job.quads) for job in jobs])
            if collection := await self._store.find(workspace, request.collection):
                rows = await collection.read(["triples", "extracted"])
                parts[:0] = await asyncio.to_thread(
                    lambda: [tables.imported_in(rows), tables.extracted_in(rows)]
                )
            graph = await asyncio.to_thread(tables.distinct, tables.table_of([]), *parts)
            self._last = state, graph
        return await asyncio.to_thread(tables.matching, graph, request)

    async def nearest(self, workspace: str, request: NearestRequest) -> list[Found]:
        if not (collection := await self._find(workspace, request.collection, [])):
            return []
        entities = request.of == "entities"
        columns = ["document_id", "triples", "extracted"] if entities else _PASSAGE
        limit = request.limit * (_PASSAGES_PER_ENTITY if entities else 1)
        rows: list[Found] = []
        for vector in await self._vectors(request, collection.dimensions):
            found = await collection.nearest(vector, columns, limit)
            rows += await asyncio.to_thread(found.to_pylist)
        best: dict[object, Found] = {}
        for row in sorted(rows, key=lambda row: row["_distance"]):
            score = {"score": round(1 - row.pop("_distance"), 4)}
            if entities:
                for entity in _entities(row):
                    best.setdefault(entity, {"entity": entity} | score)
            else:
                best.setdefault((row["document_id"], row["position"]), row | score)
        return list(best.values())[: request.limit]

    async def _find(self, workspace: str, name: str, jobs: list[str]) -> Collection | None:
        """None for a collection that is known and has no table yet."""
        collection = await self._store.find(workspace, name)
        if not (collection or jobs):
            await self._records.use(workspace, lambda kept: kept.collections.get(name))
        return collection

    async def _vectors(self, request: NearestRequest, dimensions: int) -> Vectors:
        if not request.vectors:
            if not request.text.strip():
                raise HeadwaterError("invalid-request", "give a vector or a text to search by")
            return await self._embedder.embed_queries([request.text])
        for vector in request.vectors:
            if len(vector) != dimensions or not any(vector):
                raise HeadwaterError(
                    "invalid-request",
                    f"a vector must have {dimensions} numbers, not all 0, and come from this "
                    f"server's embedding model; this one has {len(vector)}",
                )
        vectors = np.array(request.vectors)
        vectors /= np.abs(vectors).max(axis=1, keepdims=True)  # so that no square overflows
        unit: Vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("float32")
        return unit


def _entities(row: Found) -> Iterator[str]:
    """What a passage is about: the subjects of its triples or, with none, its document."""
    yield from (triple["s_rdf"] for triple in row["triples"])
    yield from (tables.minted("entity", triple["s"]) for triple in row["extracted"] or ())
    if not (row["triples"] or row["extracted"]):
        name = row["document_id"]
        if name.startswith(ENTITY_PREFIX):  # a later piece of a long value
            yield name.removeprefix(ENTITY_PREFIX)
        elif "://" in name or name.startswith("urn:"):
            yield terms.iri(name)
        else:
            yield tables.minted("document", name)
