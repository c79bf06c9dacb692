"""Checks and times the mock model's tokens, and holds the rule for a level that is held."""

import re
import time
from array import array
from collections.abc import Sequence
from typing import Any

MAX_DELAY_MS, MAX_FIRST_MS, MIN_PACE, TIMELY_SHARE = 100, 250, 0.95, 0.99
_TOKEN = re.compile(r"([0-9]+):([0-9]+) ")

Figures = dict[str, Any]


class Broken(Exception):
    """An answer failed, or is not what the model wrote."""


class Refused(Broken):
    """The server is overloaded, and said so before the answer began."""

    def __init__(self, retry_after: float) -> None:
        super().__init__("status 503")
        self.retry_after = retry_after


class Tally:
    """What all the streams of one level saw."""

    def __init__(self) -> None:
        self.first_ms, self.delay_ms = array("d"), array("d")
        self.seconds, self.refusal_ms = array("d"), array("d")
        self.failures: list[str] = []
        self.late_tokens = 0

    def is_lost(self, answers: int, tokens: int) -> bool:
        """Whether a level of this many answers has failed, however well the rest of it goes."""
        late_answers = sum(ms > MAX_FIRST_MS for ms in self.first_ms)
        allowed = (1 - TIMELY_SHARE) * answers
        return (
            bool(self.failures)
            or late_answers > allowed + 1
            or self.late_tokens > allowed * tokens + 1
        )

    def figures(self, ideal_seconds: float) -> Figures:
        """`ideal_seconds` is how long the model takes over an answer."""
        firsts, delays = sorted(self.first_ms), sorted(self.delay_ms)
        first, delay = _percentile(firsts, TIMELY_SHARE), _percentile(delays, TIMELY_SHARE)
        pace = ideal_seconds * len(self.seconds) / sum(self.seconds) if self.seconds else 0
        timely = (first or 0) <= MAX_FIRST_MS and (delay or 0) <= MAX_DELAY_MS
        return {
            "held": timely and not self.failures and pace >= MIN_PACE,
            "answers": len(self.seconds),
            "failures": len(self.failures),
            "refusals": len(self.refusal_ms),
            "refusal_ms_p99": _percentile(sorted(self.refusal_ms), TIMELY_SHARE),
            "first_ms_p50": _percentile(firsts, 0.5),
            "first_ms_p99": first,
            "delay_ms_p50": _percentile(delays, 0.5),
            "delay_ms_p99": delay,
            "pace": round(pace, 3),
            "first_failure": next(iter(self.failures), None),
        }


def _percentile(ordered: Sequence[float], share: float) -> float | None:
    return round(ordered[int(share * (len(ordered) - 1))], 2) if ordered else None


class Reader:
    """Reads one answer. `word` is what the model puts before each token's number."""

    def __init__(self, tally: Tally, word: str = "") -> None:
        self.began = time.monotonic()
        self._tally, self._word, self._seen, self._rest = tally, word, 0, ""

    def feed(self, text: str) -> None:
        now, tally, parts = time.monotonic(), self._tally, _TOKEN.split(self._rest + text)
        for at in range(1, len(parts), 3):
            if int(parts[at]) != self._seen or not parts[at - 1].endswith(self._word):
                raise Broken(f"{parts[at - 1][-20:]}{parts[at]} came for token {self._seen}")
            if not self._seen:
                tally.first_ms.append((now - self.began) * 1000)
            tally.delay_ms.append(delay := now * 1000 - int(parts[at + 1]) / 1000)
            if delay > MAX_DELAY_MS:
                tally.late_tokens += 1
            self._seen += 1
        self._rest = parts[-1]

    def finish(self, tokens: int) -> None:
        self.feed(" ")  # a server may trim the space that ends the last token
        if self._seen != tokens:
            raise Broken(f"{self._seen} of {tokens} tokens arrived")
        self._tally.seconds.append(time.monotonic() - self.began)
