"""Tells an index in memory what has changed in its collection, whichever process changed it.

Rows are compared by their `revision`, so this needs none of the table's history, and neither a
compaction nor a collection that was deleted and made again can mislead it.
"""

import asyncio
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.collection import Collection, Edition

COLUMNS = [
    *("key", "document_id", "title", "position", "page", "heading", "text"),
    *("vector", "triples", "extracted"),
]


@dataclass(frozen=True)
class Stamp:
    """What a reader has seen: an edition of the table, and the key and revision of each row."""

    edition: Edition
    seen: pa.Table

    def is_current(self, collection: Collection) -> bool:
        """Reads nothing. The collection must be fresh from `Store.find`."""
        return self.edition == collection.edition


@dataclass(frozen=True)
class Changes:
    """Drop the keys in `removed`, then take in `added`. A row that was rewritten is in both."""

    stamp: Stamp
    removed: list[str]
    added: pa.Table


async def changes_since(collection: Collection, stamp: Stamp | None) -> Changes:
    """With no stamp, every row is new. `added` has `COLUMNS`, and its rows are in no order."""
    columns = [*COLUMNS, "revision"]
    removed: list[str] = []
    if stamp is None:
        added = await collection.read(columns)
        seen = added.select(["key", "revision"])
    else:
        present = await collection.revisions()
        new, kept, removed = await asyncio.to_thread(_compare, stamp.seen, present)
        added = await collection.take(new, columns)
        seen = pa.concat_tables([kept, added.select(["key", "revision"])])
    return Changes(Stamp(collection.edition, seen), removed, added.select(COLUMNS))


def _compare(seen: pa.Table, present: pa.Table) -> tuple[list[int], pa.Table, list[str]]:
    is_old = pc.is_in(present["revision"], seen["revision"])
    is_kept = pc.is_in(seen["revision"], present["revision"])
    return (
        present["_rowid"].filter(pc.invert(is_old)).to_pylist(),
        seen.filter(is_kept).combine_chunks(),
        seen["key"].filter(pc.invert(is_kept)).to_pylist(),
    )
