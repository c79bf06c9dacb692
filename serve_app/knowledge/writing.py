"""Orders this process's writes to each collection, and compacts after them."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from serve_app.knowledge.collection import Collection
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
        uri = collection.uri
        if timer := self._timers.pop(uri, None):
            timer.cancel()
        self._writes[uri] += 1
        if self._writes[uri] >= WRITES_PER_COMPACTION:
            self._start_compaction(collection)
        else:
            loop = asyncio.get_running_loop()
            self._timers[uri] = loop.call_later(QUIET_SECONDS, self._start_compaction, collection)

    def _start_compaction(self, collection: Collection) -> None:
        self._timers.pop(collection.uri, None)
        del self._writes[collection.uri]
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
