"""One collection: a LanceDB table with a row for each passage."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa
from lancedb import AsyncTable
from lancedb.expr import Expr, col

from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.rows import RECORD, Extracted, with_extracted

# Reads that began before a compaction still need the files that it replaced.
KEEP_OLD_FILES = timedelta(seconds=15)
_KEEP_ALL_FILES = timedelta(days=36_500)
# Compaction joins only the files that are smaller than this, so its cost stays level.
_ROWS_PER_FILE = 4096
_ROWS_PER_BATCH = 1024
# LanceDB has no way to say that a match is an error. No key is a number, so this raises one.
_FAIL = "CAST(target.key AS INT) = 0"


class Edition(NamedTuple):
    """Differs after every commit. A collection that is made again has another `table_id`."""

    table_id: str
    version: int


class Collection:
    """Reads the table as it was when found. Do not keep one: old versions are soon deleted."""

    def __init__(self, table: AsyncTable, schema: pa.Schema, version: int) -> None:
        self._table = table
        self._schema = schema
        self.record = {
            key.decode().removeprefix(RECORD): value.decode()
            for key, value in (schema.metadata or {}).items()
        }
        self.edition = Edition(self.record.get("id", ""), version)

    @property
    def dimensions(self) -> int:
        return int(self._schema.field("vector").type.list_size)

    async def is_empty(self) -> bool:
        return not await self.count_passages()

    async def count_passages(self) -> int:
        return await self._table.count_rows()

    async def count_documents(self) -> int:
        return await self._table.count_rows("position = 0")

    async def read(self, columns: list[str], **among: Iterable[str]) -> pa.Table:
        """Every row, or with `document_id=ids` or `key=keys` those that have one of them."""
        query = self._table.query().select(columns)
        for column, values in among.items():
            query = query.where(col(column).isin(values))
        return await query.to_arrow()

    async def revisions(self) -> pa.Table:
        """The `revision` of each row, and the `_rowid` by which this edition can `take` it."""
        return await self._table.query().select(["revision"]).with_row_id().to_arrow()

    async def take(self, row_ids: list[int], columns: list[str]) -> pa.Table:
        if not row_ids:
            return self._schema.empty_table().select(columns)
        return await self._table.take_row_ids(row_ids).select(columns).to_arrow()

    async def add(self, rows: pa.Table) -> None:
        """Like `put`, and far quicker in a large table if none of the documents is there yet."""
        merge = self._table.merge_insert("key").when_matched_update_all(where=_FAIL)
        try:
            await merge.when_not_matched_insert_all().execute(_in_batches(rows))
        except (RuntimeError, ValueError) as error:
            if "Cannot cast" not in str(error):
                raise
            await self.put(rows)

    async def put(self, rows: pa.Table) -> None:
        """Stores whole documents in one commit, in place of any that have their ids."""
        await (
            self._table.merge_insert("key")
            .when_matched_update_all()
            .when_not_matched_insert_all()
            .when_not_matched_by_source_delete(_of(rows["document_id"].unique().to_pylist()))
            .execute(_in_batches(rows))
        )

    async def save_extracted(self, keys: list[str], extracted: Mapping[str, Extracted]) -> None:
        """Gives passages the triples of their text. One that is gone or changed is left alone."""
        found = await self.read(self._schema.names, key=keys)
        if rows := with_extracted(found, extracted):
            same = "target.fingerprint = source.fingerprint AND target.text = source.text"
            await self._table.merge_insert("key").when_matched_update_all(where=same).execute(rows)

    async def delete(self, document_id: str) -> bool:
        """Says whether there was such a document."""
        if not await self.read(["document_id"], document_id=[document_id]):
            return False
        await self._table.delete(_of([document_id]))
        return True

    async def nearest(self, vector: Vectors, columns: list[str], limit: int) -> pa.Table:
        """Reads every vector. `_distance` is 1 less the cosine."""
        query = self._table.query().nearest_to(vector).distance_type("dot")
        return await query.select([*columns, "_distance"]).limit(limit).to_arrow()

    async def join_files(self, rows: int) -> None:
        """Joins the files that have fewer rows than this, and leaves the others as they are."""
        await self._table.optimize(
            cleanup_older_than=_KEEP_ALL_FILES,
            compaction_options={
                "target_rows_per_fragment": min(rows, _ROWS_PER_FILE),
                "materialize_deletions": False,
            },
        )

    async def compact(self, sweep: bool = False) -> None:
        """Rewrites the files that are small or hold a deleted row. A sweep deletes old files."""
        await self._table.optimize(
            cleanup_older_than=KEEP_OLD_FILES if sweep else _KEEP_ALL_FILES,
            compaction_options={
                "target_rows_per_fragment": _ROWS_PER_FILE,
                "materialize_deletions_threshold": 0.0,
            },
        )

    async def is_swept(self) -> bool:
        return len(await self._table.list_versions()) == 1  # type: ignore[no-untyped-call]


def _in_batches(rows: pa.Table) -> pa.Table:
    """A merge copies the batch that it is working on several times over."""
    return pa.Table.from_batches(rows.to_batches(_ROWS_PER_BATCH), rows.schema)


def _of(document_ids: list[str]) -> Expr:
    return col("document_id").isin(document_ids)
