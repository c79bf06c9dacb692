"""Holds something of each workspace in memory, in step with its files."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from serve_app.errors import HeadwaterError
from serve_app.requests import DEFAULT_WORKSPACE

POLL_SECONDS = 1.0
IDLE_SECONDS = 600.0

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Watched(Generic[T]):
    """A workspace's first request reads its files. A watcher does so from then on, until idle.

    `read` runs in a thread, and is given the workspace and what it returned before, if anything.
    """

    def __init__(self, what: str, read: Callable[[str, T | None], T]) -> None:
        self._what, self._read = what, read
        self._held: dict[str, _Held[T]] = {}

    async def get(self, workspace: str) -> T:
        held = self._held.get(workspace)
        if held is None or held.value is None:
            return await self.fresh(workspace)
        held.last_used = time.monotonic()
        return held.value

    async def fresh(self, workspace: str) -> T:
        """As it is now, with every change that was acknowledged before this call."""
        if not (held := self._held.get(workspace)):
            held = self._held[workspace] = _Held()
            held.watcher = asyncio.create_task(self._watch(workspace, held))
        held.last_used = time.monotonic()
        return await self._refresh(workspace, held)

    async def warm(self) -> None:
        """Spares the first request its wait. A failure is logged, and each request tries again."""
        with suppress(HeadwaterError):
            await self.get(DEFAULT_WORKSPACE)

    async def aclose(self) -> None:
        watchers = [held.watcher for held in self._held.values()]
        for watcher in watchers:
            watcher.cancel()
        await asyncio.gather(*watchers, return_exceptions=True)

    async def _refresh(self, workspace: str, held: "_Held[T]") -> T:
        asked = time.monotonic()
        async with held.reading:
            # Callers that queued up share the next reading.
            if held.value is None or held.read_at <= asked:
                began = time.monotonic()
                try:
                    held.value = await asyncio.to_thread(self._read, workspace, held.value)
                except (OSError, ValueError) as error:
                    # Neither old values nor defaults stand in: the files may replace them.
                    held.value = None
                    logger.error("cannot read the %s of %r: %s", self._what, workspace, error)
                    message = f"the {self._what} cannot be read; the server's log says why"
                    raise HeadwaterError("unavailable", message, retryable=True) from error
                held.read_at = began
            return held.value

    async def _watch(self, workspace: str, held: "_Held[T]") -> None:
        try:
            while (
                workspace == DEFAULT_WORKSPACE or time.monotonic() - held.last_used < IDLE_SECONDS
            ):
                await asyncio.sleep(POLL_SECONDS)
                await self._refresh(workspace, held)
        except HeadwaterError:
            pass  # the next request starts over
        finally:
            del self._held[workspace]


class _Held(Generic[T]):
    watcher: asyncio.Task[None]

    def __init__(self) -> None:
        self.value: T | None = None
        self.reading = asyncio.Lock()
        self.read_at = self.last_used = 0.0
