"""Finds which documents are stored already, with one read for all the uploads that ask at once."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from serve_app.knowledge.store import Store

_Where = tuple[str, str]


class Stored(NamedTuple):
    fingerprint: str
    passages: int


class Lookups:
    """An upload joins only a read that has not begun, so it sees every earlier commit."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns: defaultdict[_Where, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._next: dict[_Where, tuple[list[str], asyncio.Task[dict[str, Stored]]]] = {}

    async def stored(self, workspace: str, name: str, ids: Iterable[str]) -> Mapping[str, Stored]:
        """By document id. It may hold other uploads' documents too."""
        where = (workspace, name)
        if where not in self._next:
            self._next[where] = [], asyncio.create_task(self._read(where))
        asked, reading = self._next[where]
        asked += ids
        return await asyncio.shield(reading)

    async def _read(self, where: _Where) -> dict[str, Stored]:
        async with self._turns[where]:
            ids, _ = self._next.pop(where)
            if not (collection := await self._store.find(*where)):
                return {}
            rows = await collection.read(["document_id", "fingerprint"], document_id=ids)
        return await asyncio.to_thread(_by_document, rows) if rows else {}


def _by_document(rows: pa.Table) -> dict[str, Stored]:
    counts = Counter(zip(*rows.to_pydict().values(), strict=True))
    return {name: Stored(fingerprint, count) for (name, fingerprint), count in counts.items()}
