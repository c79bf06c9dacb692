"""What a key has spent of late, here and at the other gateways."""

import math
from time import monotonic
from typing import NamedTuple

from serve_app.errors import HeadwaterError
from serve_app.quota.settings import KeyLimits, LimitsConfig

# Nobody knows when a stream will end.
STREAM_RETRY_SECONDS = 1.0


class Reading(NamedTuple):
    spent: int
    level: float
    per_minute: int


class Bucket:
    """Holds a minute's allowance, and drains evenly. What is poured in beyond that is a debt.

    `spent` is all that this gateway has ever poured in. A stream adds to it directly, and the
    level follows when it is next needed.
    """

    __slots__ = ("_counted", "_level", "_time", "per_minute", "spent")

    def __init__(self) -> None:
        self.spent = self._counted = self.per_minute = 0
        self._level, self._time = 0.0, monotonic()

    def level(self) -> float:
        now = monotonic()
        drained = (now - self._time) * self.per_minute / 60
        self._level = max(0.0, self._level + self.spent - self._counted - drained)
        self._time, self._counted = now, self.spent
        return self._level

    def spend(self, amount: int) -> None:
        """A negative amount takes back an estimate that was too high."""
        self._level = max(0.0, self.level() + amount)
        self.spent = self._counted = self.spent + amount

    def wait(self) -> float:
        """The seconds until there is room for one more."""
        return max(0.0, self.level() + 1 - self.per_minute) * 60 / self.per_minute

    def read(self) -> Reading:
        return Reading(self.spent, self.level(), self.per_minute)

    def follow(self, theirs: Reading, spent_before: int | None) -> None:
        """Adds what another gateway has spent. Of one that was unknown, only the level tells."""
        self.per_minute = self.per_minute or theirs.per_minute
        if spent_before is None:
            self._level = max(self.level(), theirs.level)
        else:
            self._level = max(0.0, self.level() + theirs.spent - spent_before)


class Account:
    __slots__ = ("most_open", "open", "open_elsewhere", "requests", "tokens")

    def __init__(self) -> None:
        self.requests, self.tokens = Bucket(), Bucket()
        self.open = self.open_elsewhere = self.most_open = 0

    def hold_to(self, own: KeyLimits, usual: LimitsConfig) -> None:
        self.requests.per_minute = own.requests_per_minute or usual.requests_per_minute
        self.tokens.per_minute = own.tokens_per_minute or usual.tokens_per_minute
        self.most_open = own.open_streams or usual.open_streams

    def take_request(self) -> None:
        if wait := self.requests.wait():
            raise _over(f"requests a minute ({self.requests.per_minute:,})", wait)
        self.requests.spend(1)

    def check_stream(self) -> None:
        if wait := self.tokens.wait():
            raise _over(f"tokens a minute ({self.tokens.per_minute:,})", wait)
        if self.open + self.open_elsewhere >= self.most_open:
            raise _over(f"open streams ({self.most_open:,})", STREAM_RETRY_SECONDS)


def _over(limit: str, wait: float) -> HeadwaterError:
    seconds = math.ceil(wait)
    message = f"this key is at its limit of {limit}; try again in {seconds} s"
    return HeadwaterError("rate-limited", message, retryable=True, retry_after=seconds)
