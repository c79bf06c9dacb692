"""Remembers which models keep failing, so that requests need not wait for them."""

from time import monotonic

FAILURES_BEFORE_SKIPPING = 3
SKIP_SECONDS = 30
MAX_SKIP_SECONDS = 600


class Health:
    def __init__(self) -> None:
        self._failures = 0
        self._skip_until = 0.0

    def admits(self) -> bool:
        """When a skip has run out, one request finds out for all whether the model is back."""
        if monotonic() < self._skip_until:
            return False
        if self._failures >= FAILURES_BEFORE_SKIPPING:
            self._skip(SKIP_SECONDS)
        return True

    def answering(self) -> None:
        self._skip_until = 0.0

    def finished(self) -> None:
        self._failures = 0

    def failed(self, retry_after: float | None) -> None:
        self._failures += 1
        if self._failures >= FAILURES_BEFORE_SKIPPING:
            self._skip(SKIP_SECONDS)
        if retry_after:
            self._skip(min(retry_after, MAX_SKIP_SECONDS))

    def _skip(self, seconds: float) -> None:
        self._skip_until = max(self._skip_until, monotonic() + seconds)
