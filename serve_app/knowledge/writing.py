"""Orders this process's writes to each collection, and compacts after them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.rows import Extracted
from serve_app.knowledge.store import Place, Store

WRITES_PER_JOIN = 32
COMPACTION_SECONDS = 10.0
COMPANY_SECONDS = 0.5

T = TypeVar("T")
logger = logging.getLogger(__name__)


class _Put(NamedTuple):
    rows: pa.Table
    replaces: bool
    committed: asyncio.Future[None]


@dataclass
class _Lane:
    """What this process is doing to one collection."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: list[_Put] = field(default_factory=list)
    # How many uploads are on their way to a `put`, or in one.
    uploads: int = 0
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    # The rows of each write since files were last joined.
    writes: list[int] = field(default_factory=list)
    upkeep: asyncio.Task[None] | None = None

    async def wait_for_company(self) -> None:
        """A commit costs as much as embedding a small file, so half of the uploads share one.

        The other half keep the model busy meanwhile. An upload that is alone never waits.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(COMPANY_SECONDS):
                while self.waiting and 2 * len(self.waiting) < self.uploads:
                    self.stirred.clear()
                    await self.stirred.wait()


class Writer:
    """LanceDB settles conflicts between processes by retrying. Taking turns spares it that.

    A write that has begun is finished even if its caller leaves, so that its upkeep follows.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lanes: defaultdict[Place, _Lane] = defaultdict(_Lane)
        self._writes: set[asyncio.Task[Any]] = set()
        self._resuming = asyncio.create_task(self._resume_upkeep())

    @contextmanager
    def expecting(self, workspace: str, name: str) -> Iterator[None]:
        """Says that a `put` is likely to come, which others may wait for a little."""
        lane = self._lanes[self._store.place(workspace, name)]
        lane.uploads += 1
        try:
            yield
        finally:
            lane.uploads -= 1
            lane.stirred.set()

    async def put(self, workspace: str, name: str, rows: pa.Table, replaces: bool) -> None:
        """Stores whole documents. All that are waiting for their turn share one commit."""
        put = _Put(rows, replaces, asyncio.get_running_loop().create_future())
        lane = self._lanes[self._store.place(workspace, name)]
        lane.waiting.append(put)
        lane.stirred.set()
        # Spare committers would queue up ahead of deletes and upkeep.
        if len(lane.waiting) == 1:
            self._start(self._commit_waiting(workspace, name))
        await put.committed

    async def save_extracted(
        self, workspace: str, name: str, keys: list[str], extracted: Mapping[str, Extracted]
    ) -> None:
        async def write() -> None:
            place = self._store.place(workspace, name)
            async with self._lanes[place].turn:
                if collection := await self._store.find(workspace, name):
                    await collection.save_extracted(keys, extracted)
                    self._wrote(place, len(keys))

        await asyncio.shield(self._start(write()))

    async def delete_document(self, place: Place, document_id: str) -> bool:
        """Says whether there was such a document."""

        async def write() -> bool:
            async with self._lanes[place].turn:
                collection = await self._store.open(place)
                if not (collection and await collection.delete(document_id)):
                    return False
                self._plan_upkeep(place)
                return True

        return await asyncio.shield(self._start(write()))

    async def delete_collection(self, place: Place) -> None:
        async def write() -> None:
            async with self._lanes[place].turn:
                await self._store.drop(place)

        await asyncio.shield(self._start(write()))

    async def aclose(self) -> None:
        while self._writes:
            await asyncio.wait(self._writes)
        self._resuming.cancel()
        stopped = [self._resuming]
        for lane in list(self._lanes.values()):
            async with lane.turn:
                if lane.upkeep:
                    lane.upkeep.cancel()
                    stopped.append(lane.upkeep)
        await asyncio.wait(stopped)

    def _start(self, write: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(write)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return task

    async def _commit_waiting(self, workspace: str, name: str) -> None:
        lane = self._lanes[self._store.place(workspace, name)]
        async with lane.turn:
            await lane.wait_for_company()
            puts = [put for put in lane.waiting if not put.committed.cancelled()]
            lane.waiting.clear()
            if puts:
                [failure] = await asyncio.gather(
                    self._commit(workspace, name, puts), return_exceptions=True
                )
                for waiter in (put.committed for put in puts if not put.committed.cancelled()):
                    if failure:
                        waiter.set_exception(failure)
                    else:
                        waiter.set_result(None)

    async def _commit(self, workspace: str, name: str, puts: list[_Put]) -> None:
        rows = _last_of_each_document([put.rows for put in puts])
        dimensions = rows["vector"].type.list_size
        collection = await self._store.find_or_create(workspace, name, dimensions)
        await (collection.put if any(put.replaces for put in puts) else collection.add)(rows)
        self._wrote(self._store.place(workspace, name), len(rows))

    def _wrote(self, place: Place, rows: int) -> None:
        self._plan_upkeep(place)
        writes = self._lanes[place].writes
        writes.append(rows)
        if len(writes) >= WRITES_PER_JOIN:
            self._start(self._join_files(place, sum(writes)))
            writes.clear()

    async def _join_files(self, place: Place, rows: int) -> None:
        """Each write leaves a file, and each file slows the next write."""
        async with self._lanes[place].turn:
            try:
                if collection := await self._store.open(place):
                    await collection.join_files(rows)
            except Exception as error:
                logger.warning("could not join the files of %s/%s: %s", *place, error)

    def _plan_upkeep(self, place: Place) -> None:
        lane = self._lanes[place]
        if not lane.upkeep or lane.upkeep.done():
            lane.upkeep = asyncio.create_task(self._compact_until_swept(place))

    async def _compact_until_swept(self, place: Place) -> None:
        # A sweep goes by when a version was made, not by when it was replaced. In the first
        # round, that could be the version that a search is reading.
        pause, sweep = COMPACTION_SECONDS, False
        while True:
            await asyncio.sleep(pause)
            async with self._lanes[place].turn:
                try:
                    if not (collection := await self._store.open(place)):
                        return
                    await collection.compact(sweep)
                    self._lanes[place].writes.clear()
                    if await collection.is_swept():
                        return
                    pause, sweep = COMPACTION_SECONDS, True
                except Exception as error:
                    # Nothing is lost. Most likely another process was compacting too.
                    logger.warning("could not compact %s/%s: %s", *place, error)
                    pause *= 2

    async def _resume_upkeep(self) -> None:
        """Takes up what a server left undone when it stopped."""
        try:
            places = await self._store.all_places()
        except OSError as error:
            logger.warning("could not look for collections to compact: %s", error)
            return
        for place in places:
            try:
                if (
                    collection := await self._store.open(place)
                ) and not await collection.is_swept():
                    self._plan_upkeep(place)
            except Exception as error:
                logger.warning("could not open %s/%s: %s", *place, error)


def _last_of_each_document(tables: list[pa.Table]) -> pa.Table:
    rows, *earlier = reversed(tables)
    for table in earlier:
        superseded = pc.is_in(table["document_id"], rows["document_id"])
        rows = pa.concat_tables([table.filter(pc.invert(superseded)), rows])
    return rows
