"""Orders this process's writes to each collection, and compacts after them."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from serve_app.knowledge.collection import KEEP_OLD_FILES, Collection
from serve_app.knowledge.store import Store

WRITES_PER_COMPACTION = 32
QUIET_SECONDS = 1.0

logger = logging.getLogger(__name__)


class Writer:
    """LanceDB settles conflicts between processes by retrying. Taking turns spares it that."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._writes: Counter[str] = Counter()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._compactions: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def turn(self, workspace: str, name: str) -> AsyncIterator[Collection]:
        """The collection, created if need be, for one write."""
        async with self._turns[self._store.uri(workspace, name)]:
            collection = await self._store.find_or_create(workspace, name)
            yield collection
            self._plan_compaction(collection)

    def _plan_compaction(self, collection: Collection) -> None:
        self._writes[collection.uri] += 1
        if self._writes[collection.uri] >= WRITES_PER_COMPACTION:
            self._start_compaction(collection)
        else:
            self._compact_after(QUIET_SECONDS, collection)

    def _compact_after(self, seconds: float, collection: Collection) -> None:
        if timer := self._timers.get(collection.uri):
            timer.cancel()
        loop = asyncio.get_running_loop()
        self._timers[collection.uri] = loop.call_later(seconds, self._start_compaction, collection)

    def _start_compaction(self, collection: Collection) -> None:
        if self._writes.pop(collection.uri, 0):
            # The files that this one replaces can only be deleted by a later one.
            self._compact_after(2 * KEEP_OLD_FILES.total_seconds(), collection)
        else:
            del self._timers[collection.uri]
        task = asyncio.create_task(self._compact(collection))
        self._compactions.add(task)
        task.add_done_callback(self._compactions.discard)

    async def _compact(self, collection: Collection) -> None:
        async with self._turns[collection.uri]:
            try:
                await collection.compact()
            except Exception:
                # Nothing is lost, and the next write tries again.
                logger.exception("could not compact %s", collection.uri)

    async def aclose(self) -> None:
        for timer in self._timers.values():
            timer.cancel()
        await asyncio.gather(*self._compactions)
