"""Which model a request tries next, and when: retries first, then the fallbacks."""

import asyncio
import logging
import math
import random
from collections.abc import Iterator, Sequence

from serve_app.errors import HeadwaterError
from serve_app.llm.models import Model
from serve_app.llm.refusals import ProviderError

FIRST_BACKOFF_SECONDS = 0.5
MAX_ERROR_CHARACTERS = 500
_BAD_REQUESTS = ("invalid-request", "too-large")

logger = logging.getLogger(__name__)


class SilenceError(HeadwaterError):
    """A model ran over its timeout. The request has waited long enough not to try it again."""


class Attempts:
    """One request's way along `route`: the model that it named, then that model's fallbacks."""

    def __init__(self, route: Sequence[Model], once: bool) -> None:
        self._named, self._once = route[0], once
        self._others = iter(route[:1]) if once else _failing_ones_last(route)
        self._failures: list[tuple[Model, HeadwaterError]] = []
        self._retries = 0
        self.model = next(self._others)

    async def recover(self, error: HeadwaterError) -> None:
        """Returns when it is time to try `model`. Raises if nothing is left to try."""
        if (wait := self._wait_after(error)) is not None:
            self._retries += 1
            await asyncio.sleep(wait)
            return
        failure = self.give_up(error)
        self._failures.append((self.model, failure))
        # What only a fallback refuses, such as a prompt beyond its window, the next may take.
        if error.code in _BAD_REQUESTS and self.model is self._named:
            raise failure from error
        if not (following := next(self._others, None)):
            raise self._all_failed() from error
        logger.warning("falling back to %s after %s", following.key, failure)
        self.model, self._retries = following, 0

    def give_up(self, error: HeadwaterError) -> HeadwaterError:
        """Holds the error against the model, and words it for the caller."""
        wait = _retry_after(error)
        if error.code not in _BAD_REQUESTS:
            self.model.health.failed(wait)
        message = f"{self.model.config.id}: {error.message[:MAX_ERROR_CHARACTERS]}"
        if wait:
            message += f" (try again in {math.ceil(wait)} s)"
        return HeadwaterError(error.code, message, error.retryable, wait or None)

    def _wait_after(self, error: HeadwaterError) -> float | None:
        """The seconds until the same model is tried again, or None if it is not."""
        config, asked = self.model.config, _retry_after(error)
        # A kept connection had gone stale, which no setting should turn into an error.
        if asked == 0:
            return 0 if self._retries < max(config.retries, 1) else None
        if self._once or not error.retryable or isinstance(error, SilenceError):
            return None
        if self._retries >= config.retries or (asked and asked > config.max_retry_wait):
            return None
        # Jitter keeps requests that failed together from coming back together.
        backoff = FIRST_BACKOFF_SECONDS * 2.0**self._retries * random.uniform(0.5, 1)
        return min(max(backoff, (asked or 0) * random.uniform(1, 1.1)), config.max_retry_wait)

    def _all_failed(self) -> HeadwaterError:
        errors = [error for _, error in self._failures]
        if len(errors) == 1:
            return errors[0]
        said = "; ".join(
            error.message if model.key == model.config.id else f"[{model.key}] {error}"
            for model, error in self._failures
        )
        telling = min(errors, key=lambda error: (not error.retryable, error.code in _BAD_REQUESTS))
        message = f"every model failed: {said}"
        return HeadwaterError(telling.code, message, telling.retryable, telling.retry_after)


def _failing_ones_last(route: Sequence[Model]) -> Iterator[Model]:
    skipped = []
    for model in route:
        if model.health.admits():
            yield model
        else:
            skipped.append(model)
    yield from skipped


def _retry_after(error: HeadwaterError) -> float | None:
    return error.retry_after if isinstance(error, ProviderError) and error.retryable else None
