"""Sends several files at once, so that the server can embed one while it stores another."""

import threading
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import TypeVar

from serve_app.events import Event

JobT = TypeVar("JobT")


def side_by_side(
    jobs: Iterable[JobT], run: Callable[[JobT], Iterable[Event]], at_once: int
) -> Iterator[tuple[JobT, Event | Exception]]:
    """Each job's events as they come, or the exception that ended it."""
    waiting, taking = iter(jobs), threading.Lock()
    news: SimpleQueue[tuple[JobT, Event | Exception] | None] = SimpleQueue()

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
