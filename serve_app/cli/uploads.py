"""Sends several files at once, so that the server can embed one while it stores another."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TypeVar

from serve_app.errors import HeadwaterError
from serve_app.events import Event

JobT = TypeVar("JobT")
NewsT = TypeVar("NewsT")

PATIENCE_SECONDS = 300.0
LEAST_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Waiting:
    cause: str


class Patience:
    """Sends a refused upload again, until none of the uploads has moved for PATIENCE_SECONDS."""

    def __init__(self) -> None:
        self._moved = time.monotonic()

    def sending(self, send: Callable[[], Iterable[Event]]) -> Iterator[Event | Waiting]:
        while True:
            begun = False
            try:
                for event in send():
                    begun, self._moved = True, time.monotonic()
                    yield event
                return
            except HeadwaterError as error:
                wait = max(error.retry_after or 0, LEAST_WAIT_SECONDS)
                too_long = time.monotonic() + wait > self._moved + PATIENCE_SECONDS
                # Work that had begun may have been paid for, so it is not repeated unasked.
                if begun or too_long or not _asks_to_wait(error):
                    raise
                yield Waiting(error.message)
            time.sleep(wait)


def _asks_to_wait(error: HeadwaterError) -> bool:
    busy = error.code == "unavailable" and error.retry_after is not None
    return error.retryable and (busy or error.code == "rate-limited")


def side_by_side(
    jobs: Iterable[JobT], run: Callable[[JobT], Iterable[NewsT]], at_once: int
) -> Iterator[tuple[JobT, NewsT | Exception]]:
    """Each job's events as they come, or the exception that ended it."""
    waiting, taking = iter(jobs), threading.Lock()
    news: SimpleQueue[tuple[JobT, NewsT | Exception] | None] = SimpleQueue()

    def take() -> JobT | None:
        with taking:
            return next(waiting, None)

    def work() -> None:
        for job in iter(take, None):
            try:
                for event in run(job):
                    news.put((job, event))
            except Exception as error:
                news.put((job, error))
        news.put(None)

    # Daemons, unlike an executor's threads, let Ctrl-C end the process and with it the uploads.
    for _ in range(at_once):
        threading.Thread(target=work, daemon=True).start()
    try:
        for _ in range(at_once):
            yield from iter(news.get, None)
    finally:
        waiting = iter(())
