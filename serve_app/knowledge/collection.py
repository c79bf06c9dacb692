"""One collection: a LanceDB table with a row for each passage."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa
from lancedb import AsyncTable
from lancedb.expr import Expr, col, lit
from lancedb.index import FTS, BTree
from lancedb.query import MatchQuery

from serve_app.knowledge.documents import Document, Passage
from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.rows import rows_of

_INDEXES: dict[str, BTree | FTS] = {
    "document_id": BTree(),
    # ICU finds the words of scripts that have no spaces.
    "text": FTS(base_tokenizer="icu/split"),
}
_FOUND = ["key", "document_id", "title", "text", "page"]
# Searches that began before a compaction still read the files that it replaced.
KEEP_OLD_FILES = timedelta(seconds=30)
# Compaction rewrites only the files that are smaller than this, so its cost stays level.
_ROWS_PER_FILE = 1024


class Edition(NamedTuple):
    """Differs after every commit. A collection that is made again has another `table_id`."""

    table_id: str
    version: int


class Stored(NamedTuple):
    fingerprint: str
    passages: int


class Collection:
    """Reads the table as it was when found. Do not keep one: old versions are soon deleted."""

    def __init__(self, table: AsyncTable, uri: str, edition: Edition) -> None:
        self._table = table
        self.uri = uri
        self.edition = edition

    async def read(self, columns: list[str]) -> pa.Table:
        return await self._table.query().select(columns).to_arrow()

    async def revisions(self) -> pa.Table:
        """The `revision` of each row, and the `_rowid` by which this edition can `take` it."""
        return await self._table.query().select(["revision"]).with_row_id().to_arrow()

    async def take(self, row_ids: list[int], columns: list[str]) -> pa.Table:
        if not row_ids:
            return (await self._table.schema()).empty_table().select(columns)
        return await self._table.take_row_ids(row_ids).select(columns).to_arrow()

    async def is_empty(self) -> bool:
        return not await self._table.count_rows()

    async def stored(self, document_id: str) -> Stored | None:
        query = self._table.query().where(_of_document(document_id)).select(["fingerprint"])
        rows = await query.to_arrow()
        return Stored(rows["fingerprint"][0].as_py(), len(rows)) if len(rows) else None

    async def put(self, document: Document, passages: Sequence[Passage], vectors: Vectors) -> bool:
        """Stores a document in one commit, and says whether that replaced an earlier one."""
        rows = await asyncio.to_thread(rows_of, document, passages, vectors)
        merged = await (
            self._table.merge_insert("key")
            .when_matched_update_all()
            .when_not_matched_insert_all()
            .when_not_matched_by_source_delete(_of_document(document.id))
            .execute(rows)
        )
        return bool(merged.num_updated_rows)

    async def nearest(self, vector: Vectors, limit: int) -> pa.Table:
        """Passages by meaning. `_distance` is 1 less the cosine."""
        query = self._table.query().nearest_to(vector).distance_type("dot")
        return await query.select([*_FOUND, "_distance"]).limit(limit).to_arrow()

    async def matching(self, words: str, limit: int) -> pa.Table:
        """Passages by keyword, with their vectors. `_score` is BM25."""
        # Given as a plain string, a question in quotes would be read as a phrase.
        match = MatchQuery(words, "text")  # type: ignore[call-arg]
        query = self._table.query().nearest_to_text(match)
        return await query.select([*_FOUND, "vector", "_score"]).limit(limit).to_arrow()

    async def add_missing_indexes(self) -> None:
        for column, index in _INDEXES.items():
            if not await self._has_index(column):
                try:
                    await self._table.create_index(column, config=index, replace=False)
                except RuntimeError:
                    # Another writer may have been quicker.
                    await self._table.checkout_latest()  # type: ignore[no-untyped-call]
                    if not await self._has_index(column):
                        raise

    async def _has_index(self, column: str) -> bool:
        return any(index.columns == [column] for index in await self._table.list_indices())

    async def compact(self) -> None:
        """Joins small files and indexes new rows. Searches find them before that, but slowly."""
        await self._table.checkout_latest()  # type: ignore[no-untyped-call]
        await self._table.optimize(
            cleanup_older_than=KEEP_OLD_FILES,
            compaction_options={"target_rows_per_fragment": _ROWS_PER_FILE},
        )


def _of_document(document_id: str) -> Expr:
    return col("document_id") == lit(document_id)
