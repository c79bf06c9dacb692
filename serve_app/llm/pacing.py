"""Under load, reads each provider's socket less often.

Tokens then gather in the kernel, and every later step pays once for several of them.
"""

import asyncio
from collections import deque

IDLE_STREAMS = 50
PAUSE_PER_STREAM = 0.0004
MAX_PAUSE = 0.055
# Sockets that fall due together are read together, which also fills the trunk's batches.
TICK = 0.008


class Pacer:
    def __init__(self) -> None:
        self.streams = 0
        self._loop = asyncio.get_running_loop()
        self._paused: deque[tuple[float, asyncio.Transport]] = deque()

    def rest(self, transport: asyncio.Transport) -> None:
        """Stops reading from a socket for as long as the load requires, which may be not at all."""
        if self.streams <= IDLE_STREAMS or transport.is_closing():
            return
        if not self._paused:
            self._loop.call_later(TICK, self._resume_due)
        transport.pause_reading()
        pause = min(MAX_PAUSE, (self.streams - IDLE_STREAMS) * PAUSE_PER_STREAM)
        self._paused.append((self._loop.time() + pause, transport))

    def _resume_due(self) -> None:
        now, paused = self._loop.time(), self._paused
        while paused and paused[0][0] <= now:
            transport = paused.popleft()[1]
            if not transport.is_closing():
                transport.resume_reading()
        if paused:
            self._loop.call_later(TICK, self._resume_due)
