"""How long a note takes to reach a replica and come back with its events.

That passes every queue that a token does. An event loop's own lateness shows only one of them.
"""

from collections import deque
from statistics import median_low
from time import monotonic

from serve_app.quota.lag import PROBE_SECONDS, SAMPLES

_STALE_SECONDS = 1.0


class Echoes:
    def __init__(self) -> None:
        self._trips = deque([0.0] * SAMPLES, maxlen=SAMPLES)
        self._sent = 0.0
        self._is_out = False

    @property
    def seconds(self) -> float:
        """The median of the last trips, which one stall leaves as it was.

        A probe that is still out does not count, or one lost node would refuse everybody.
        """
        return median_low(self._trips)

    def is_due(self) -> bool:
        """If so, the caller sends a probe."""
        now = monotonic()
        if self._is_out or now - self._sent < PROBE_SECONDS:
            return False
        if now - self._sent > self._trips[-1] + _STALE_SECONDS:
            self._trips.extend([0.0] * SAMPLES)
        self._sent, self._is_out = now, True
        return True

    def returned(self) -> None:
        self._is_out = False
        self._trips.append(monotonic() - self._sent)
