"""A timeout that restarts with every token, without the cost of a timer for each."""

import asyncio
from types import TracebackType
from typing import Any, Self


class Watchdog:
    """Raises TimeoutError from its block when a wait announced by `expect` runs over."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = self._due = 0.0
        self._waiting: asyncio.Task[Any] | None = None
        self._cancelled: asyncio.Task[Any] | None = None

    def expect(self, seconds: float) -> None:
        self._waiting = asyncio.current_task(self._loop)
        self._due = self._loop.time() + seconds
        if not self._timer or self._due < self._timer_due:
            self._set_timer()

    def rest(self) -> None:
        """Call this before yielding: a slow reader is not a slow model."""
        self._waiting = None

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = self._loop.call_at(self._due, self._check), self._due

    def _check(self) -> None:
        self._timer = None
        if self._waiting and self._due > self._timer_due:
            self._set_timer()
        elif self._waiting:
            self._cancelled = self._waiting
            self._waiting.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._timer:
            self._timer.cancel()
        if self._cancelled and self._cancelled.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError
