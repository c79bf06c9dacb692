"""A timeout in beats. A stall of our own loop counts as one, and so blames no replica."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

from deployments.trunk.wire import BEAT_SECONDS


class Silence:
    def __init__(self, limit: Callable[[], int]) -> None:
        self.beats = 0
        self._limit = limit
        self._timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._timer = self._loop.call_later(BEAT_SECONDS, self._beat)
        return self

    async def __aexit__(self, *raised: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*raised)

    def _beat(self) -> None:
        self.beats += 1
        if self.beats < self._limit():
            self._timer = self._loop.call_later(BEAT_SECONDS, self._beat)
        else:
            self._timeout.reschedule(0)
