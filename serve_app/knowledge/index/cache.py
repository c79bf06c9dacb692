"""Keeps the indexes of the collections in use, and brings each up to date before a search."""

import asyncio
from dataclasses import dataclass, field

from serve_app.errors import HeadwaterError
from serve_app.knowledge.changes import Stamp, changes_since
from serve_app.knowledge.index.snapshot import Index
from serve_app.knowledge.store import Store

IDLE_SECONDS = 3600.0
MOST_BYTES = 2**30

_Name = tuple[str, str]


@dataclass
class _Kept:
    index: Index = field(default_factory=Index)
    stamp: Stamp | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    expiry: asyncio.TimerHandle | None = None


class Indexes:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The longest unused is first.
        self._kept: dict[_Name, _Kept] = {}
        self._updates: set[asyncio.Task[None]] = set()

    async def current(self, workspace: str, collection: str) -> Index:
        """Holds all that was committed before this call. Raises if that is nothing."""
        name = (workspace, collection)
        if stored := await self._store.find(*name):
            kept = self._use(name)
            if not (kept.stamp and kept.stamp.is_current(stored)):
                # Were a load to end with its caller, impatient ones would never see it finish.
                update = asyncio.create_task(self._update(name, kept))
                self._updates.add(update)
                update.add_done_callback(self._updates.discard)
                await asyncio.shield(update)
            if kept.index.count:
                return kept.index
        else:
            self._drop(name)
        raise HeadwaterError(
            "not-found",
            f"collection {collection!r} has no documents; check its name, or add some to it",
        )

    async def _update(self, name: _Name, kept: _Kept) -> None:
        async with kept.turn:
            stored = await self._store.find(*name)
            if stored is None:
                kept.index, kept.stamp = Index(), None
            elif not (kept.stamp and kept.stamp.is_current(stored)):
                new = await changes_since(stored, kept.stamp)
                kept.index = await asyncio.to_thread(kept.index.changed, new.removed, new.added)
                kept.stamp = new.stamp
        self._make_room(name)

    def _make_room(self, wanted: _Name) -> None:
        excess = sum(each.index.nbytes for each in self._kept.values()) - MOST_BYTES
        for name, kept in list(self._kept.items()):
            if excess > 0 and name != wanted and not kept.turn.locked():
                excess -= kept.index.nbytes
                self._drop(name)

    def _use(self, name: _Name) -> _Kept:
        kept = self._kept[name] = self._drop(name) or _Kept()
        kept.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, name)
        return kept

    def _drop(self, name: _Name) -> _Kept | None:
        if (kept := self._kept.pop(name, None)) and kept.expiry:
            kept.expiry.cancel()
        return kept

    async def aclose(self) -> None:
        for name in list(self._kept):
            self._drop(name)
        for update in self._updates:
            update.cancel()
        await asyncio.gather(*self._updates, return_exceptions=True)
