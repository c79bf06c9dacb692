"""Work that the library has accepted: stored at once, done in order, and resumed after a restart.

Embedding is far slower than any sender, and senders give up on a server that keeps them waiting.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import get_args

from serve_app.errors import HeadwaterError
from serve_app.knowledge.kept.jobs import Job, JobFiles, Kind, Line, new_name, subject_in
from serve_app.knowledge.kept.turns import turn_at
from serve_app.stored.full_disk import naming_a_full_disk

# Triples wait for those that follow, since a label that comes late has text embedded again.
QUIET_SECONDS = 3.0
LONGEST_GATHERING_SECONDS = 60.0
ADOPTION_SECONDS = 60.0
FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 300.0

logger = logging.getLogger(__name__)


@dataclass
class _Queue:
    names: list[str] = field(default_factory=list)
    waiters: dict[str, asyncio.Future[None]] = field(default_factory=dict)
    gather_until: float = 0
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    worker: asyncio.Task[None] = field(init=False)

    async def gather(self) -> None:
        latest = time.monotonic() + LONGEST_GATHERING_SECONDS
        while (left := min(self.gather_until, latest) - time.monotonic()) > 0:
            self.stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self.stirred.wait()

    def answer(self, name: str, error: Exception | None = None) -> bool:
        """Says whether anybody was waiting."""
        if not (waiter := self.waiters.pop(name, None)) or waiter.done():
            return False
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
        return True

    async def stop(self) -> None:
        self.worker.cancel()
        await asyncio.wait([self.worker])


class Backlog:
    def __init__(self, data: str, do: Callable[[Job], Awaitable[None]]) -> None:
        """`do` may get a job again that it has done before."""
        self.files = JobFiles(data)
        self._do = do
        self._queues: dict[Line, _Queue] = {}
        # The jobs that this process has in hand, or has given up.
        self._known: set[str] = set()
        self._resumed = asyncio.Event()
        self._adopting = asyncio.create_task(self._adopt())

    async def add(self, job: Job, more: bool = False, wait: float = 0) -> bool:
        """Stores the job, and says whether it was done within `wait` seconds.

        If it fails within that time, this raises, and the job is dropped.
        """
        await self._resumed.wait()
        self._known.add(name := new_name(job))
        try:
            await asyncio.to_thread(self.files.write, name, job)
        except BaseException:
            self._known.discard(name)
            raise
        queue = self._enqueue(job.line, name)
        queue.gather_until = time.monotonic() + QUIET_SECONDS if more else 0
        if not wait:
            return False
        done = queue.waiters[name] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([done], timeout=wait)
            return done.done() and done.result() is None
        finally:
            done.cancel()

    async def drop(self, workspace: str, collection: str) -> bool:
        """Ends a collection's jobs, and says whether it had any."""
        await self._resumed.wait()
        found = False
        for kind in get_args(Kind):
            line = Line(workspace, collection, kind)
            if queue := self._queues.pop(line, None):
                await queue.stop()
                self._known.difference_update(queue.names)
                for name in queue.names:
                    queue.answer(name, HeadwaterError("cancelled", "the collection was deleted"))
            names = await asyncio.to_thread(self.files.names, line)
            await asyncio.to_thread(self.files.remove, line, names)
            found |= bool(names)
        return found

    @asynccontextmanager
    async def superseding(
        self, workspace: str, collection: str, document_ids: list[str]
    ) -> AsyncIterator[bool]:
        """Around a change to documents, which no earlier load may undo. Says if there were any.

        One that is running ends first. The others are held back, and dropped if the change is made.
        """
        line = Line(workspace, collection, "documents")
        names = await asyncio.to_thread(self.files.loads_of, line, document_ids)
        async with self._turns_at_documents(line, names):
            yield bool(names)
            if names:
                await asyncio.to_thread(self.files.remove, line, names)

    async def aclose(self) -> None:
        self._adopting.cancel()
        await asyncio.wait([self._adopting])
        while self._queues:
            await self._queues.popitem()[1].stop()

    def _enqueue(self, line: Line, name: str) -> _Queue:
        if not (queue := self._queues.get(line)):
            queue = self._queues[line] = _Queue()
            queue.worker = asyncio.create_task(self._work(line, queue))
        self._known.add(name)
        queue.names.append(name)
        queue.stirred.set()
        return queue

    async def _work(self, line: Line, queue: _Queue) -> None:
        pause = FIRST_RETRY_SECONDS
        while queue.names:
            await queue.gather()
            names = queue.names[:1]
            try:
                with naming_a_full_disk():
                    async with (
                        turn_at(self.files.turn_uri(line)),
                        self._turns_at_documents(line, names),
                    ):
                        job, names = await asyncio.to_thread(self.files.first, line, queue.names[:])
                        await self._do(job)
                        await asyncio.to_thread(self.files.finish, job, names)
            except Exception as error:
                told = [name for name in names if queue.answer(name, error)]
                with suppress(OSError):
                    await asyncio.to_thread(self.files.remove, line, told)
                self._known.difference_update(told)
                if len(told) < len(names) and _will_retry(line, error):
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, _LAST_RETRY_SECONDS)
                    continue
            else:
                self._known.difference_update(names)
                for name in names:
                    queue.answer(name)
            pause = FIRST_RETRY_SECONDS
            del queue.names[: len(names)]
        del self._queues[line]

    @asynccontextmanager
    async def _turns_at_documents(self, line: Line, names: list[str]) -> AsyncIterator[None]:
        """Documents share 256 turns, which are taken in order, so that none waits in a ring."""
        async with AsyncExitStack() as turns:
            for share in sorted({subject_in(name)[:2] for name in names} - {""}):
                await turns.enter_async_context(turn_at(f"{self.files.turn_uri(line)}.{share}"))
            yield

    async def _adopt(self) -> None:
        """Takes up the jobs of other processes, which may have stopped."""
        while True:
            try:
                for line, name in await asyncio.to_thread(self.files.other_than, self._known):
                    self._enqueue(line, name)
            except OSError as error:
                logger.warning("could not look for loads to resume: %s", error)
            finally:
                self._resumed.set()
            await asyncio.sleep(ADOPTION_SECONDS)


def _will_retry(line: Line, error: Exception) -> bool:
    retry = error.retryable if isinstance(error, HeadwaterError) else isinstance(error, OSError)
    when = "shortly" if retry else "at the next start"
    logger.warning("could not index %s/%s (%s), and will try again %s: %s", *line, when, error)
    return retry
