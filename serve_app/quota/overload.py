"""Refuses new streams while the server runs late, so that the open ones keep their pace."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextvars import Context

from serve_app.errors import HeadwaterError
from serve_app.quota.settings import OverloadConfig

TICK_SECONDS = 0.05
# A burst comes faster than lag shows. So the open streams grow by this many in a tick at most.
STEP = 100
# Starting a stream costs as much as a second of it. So lag also limits the starts in a tick, to
# this many. That limit grows as the ceiling does.
TRICKLE = 12
# Lag counts once a service has been busy this long. A burst on an idle server delays nobody else.
GRACE_SECONDS = 1.0
# Lag sets the ceiling to this share of the open streams.
BACK_OFF = 0.85
# Lag counts from this share of `max_lag` while there is a ceiling, which keeps tokens in time,
# and while the streams grow by more than SURGE in a tick, since lag shows a moment late.
WARY, SURGE = 0.4, 18
# While lag is under this share of `max_lag`, each tick lifts a ceiling that is near by this much.
CALM = 0.2
GROWTH, LEAST_GROWTH = 1.015, 5
# The ceiling is dropped after this long with no lag and no refusal, or it would hold back a later
# load that the server can carry.
MEMORY_SECONDS = 1.5
# Refusing takes time too, so a crowd is told to come back at this rate, and not all in a second.
RETURNS_PER_SECOND = 200
MAX_RETRY_SECONDS = 30


class Gate:
    """Admits the streams of one service. Below `min_streams` it only counts them."""

    def __init__(self, service: str, config: OverloadConfig, lag: Callable[[], float]) -> None:
        self._max_lag, self._floor, self._lag = config.max_lag, config.min_streams, lag
        self._refusal = f"the server is overloaded, and takes no new {service} stream now"
        self.open = self._entered = 0
        self._ceiling = self._step_ends = self._starts = math.inf
        self._busy_since = self._troubled_at = self._last_return = 0.0
        self._refused = False
        self._recent: deque[int] = deque(maxlen=7)
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    async def enter(self) -> None:
        """Raises HeadwaterError, or else `leave` must follow."""
        while self._step_ends <= self.open < self._ceiling:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        if self.open >= self._ceiling or (
            self._entered >= self._starts and self.open >= self._floor
        ):
            self._refused = True
            raise HeadwaterError("unavailable", self._refusal, True, self._retry_after())
        self.open += 1
        self._entered += 1
        if not self._timer and self._max_lag and self.open >= self._floor:
            self._busy_since = asyncio.get_running_loop().time()
            self._recent.clear()
            self._tick()

    def leave(self) -> None:
        self.open -= 1

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _retry_after(self) -> int:
        now = asyncio.get_running_loop().time()
        wait = min(max(self._last_return - now, 0) + 1 / RETURNS_PER_SECOND, MAX_RETRY_SECONDS)
        self._last_return = now + wait
        return math.ceil(wait)

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self.judge(loop.time())
        if self.open >= self._floor or self._ceiling < math.inf or self._waiting:
            self._step_ends = self.open + STEP
            self._timer = loop.call_later(TICK_SECONDS, self._tick, context=Context())
        else:
            self._step_ends, self._timer = math.inf, None
        woken = len(self._waiting) if self.open >= self._ceiling else STEP
        while woken and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                woken -= 1

    def judge(self, now: float) -> None:
        """Moves the ceiling by the lag of this moment."""
        strain = self._lag() / (self._max_lag or math.inf)
        if self.open < self._floor:
            self._busy_since = now
        self._recent.append(self.open)
        is_surging = self.open - self._recent[0] > SURGE * (len(self._recent) - 1) > 0
        limit = WARY if is_surging or self._ceiling < math.inf else 1
        is_late = strain > limit and now - self._busy_since >= GRACE_SECONDS
        if is_late:
            self._ceiling = max(self._floor, min(self._ceiling, self.open * BACK_OFF))
            self._starts = TRICKLE
        elif strain < CALM:
            lifted = max(self._ceiling * GROWTH, self._ceiling + LEAST_GROWTH)
            self._ceiling = max(self._ceiling, min(lifted, self.open + STEP))
            if self._entered >= self._starts:
                self._starts *= GROWTH
        self._entered = 0
        if is_late or self._refused:
            self._troubled_at, self._refused = now, False
        elif now - self._troubled_at > MEMORY_SECONDS:
            self._ceiling = self._starts = math.inf
