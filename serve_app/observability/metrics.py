"""What this process has counted. Plain numbers, since a metrics library takes a lock each time."""

import time
from bisect import bisect_left
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from typing import get_args

import psutil

from serve_app.config import SERVICES
from serve_app.events import ErrorCode

FIRST_TOKEN_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
GAP_BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)


class Histogram:
    __slots__ = ("bounds", "counts", "sum")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.sum = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.sum += seconds

    def add(self, other: "Histogram") -> None:
        self.counts = [own + more for own, more in zip(self.counts, other.counts, strict=True)]
        self.sum += other.sum


@dataclass(slots=True)
class Tally:
    """The streams of one service and one model."""

    open: int = 0
    ended: int = 0
    cancels: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    # Zeros are there from the start, because Prometheus sees no rise in a series' first sample.
    errors: dict[str, int] = field(default_factory=lambda: dict.fromkeys(get_args(ErrorCode), 0))
    fallbacks: Counter[str] = field(default_factory=Counter)
    first_token: Histogram = field(default_factory=lambda: Histogram(FIRST_TOKEN_BOUNDS))
    gaps: Histogram = field(default_factory=lambda: Histogram(GAP_BOUNDS))


@dataclass(slots=True)
class Traffic:
    """A gateway's HTTP requests and sockets."""

    open: int = 0
    responses: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class Snapshot:
    tallies: dict[tuple[str, str], Tally]
    traffic: Traffic
    lost: Counter[str]
    cpu_seconds: float
    memory_bytes: int


TRAFFIC = Traffic()
# By the service that went away, and so cannot count them itself.
LOST = Counter(dict.fromkeys(SERVICES, 0))
_tallies: dict[tuple[str, str], Tally] = {}


def tally(service: str, model: str) -> Tally:
    return _tallies.get((service, model)) or _tallies.setdefault((service, model), Tally())


def open_streams() -> int:
    return sum(each.open for each in _tallies.values())


def snapshot() -> Snapshot:
    counted = deepcopy((_tallies.copy(), TRAFFIC, LOST))
    return Snapshot(*counted, time.process_time(), psutil.Process().memory_info().rss)
