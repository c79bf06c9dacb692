"""How late an event loop is running."""

import asyncio
from collections import deque
from contextvars import Context

PROBE_SECONDS = 0.04
SAMPLES = 5
_UNREAD_PROBES = 75


class LoopLag:
    """Probes the running loop with a timer, but only while somebody reads the result."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._samples = deque([0.0] * SAMPLES, maxlen=SAMPLES)
        self._timer: asyncio.TimerHandle | None = None
        self._median = 0.0
        self._unread = 0
        self._closed = False

    @property
    def seconds(self) -> float:
        """The median of the last probes, which one long stall leaves as it was.

        Cheap enough to read for each message. Read it on the loop's own thread.
        """
        self._unread = 0
        if self._timer is None and not self._closed:
            self._arm()
        return self._median

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()

    def _arm(self) -> None:
        due = self._loop.time() + PROBE_SECONDS
        self._timer = self._loop.call_at(due, self._probe, due, context=Context())

    def _probe(self, due: float) -> None:
        self._unread += 1
        if self._unread > _UNREAD_PROBES:
            self._samples.extend([0.0] * SAMPLES)
            self._timer = None
        else:
            self._samples.append(max(0.0, self._loop.time() - due))
            self._arm()
        self._median = sorted(self._samples)[SAMPLES // 2]
