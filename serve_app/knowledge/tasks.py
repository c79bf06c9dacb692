"""Runs the parts of a long job side by side, and streams its progress."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from serve_app.events import Progress, Result
from serve_app.service import Stream

T = TypeVar("T")
Report = Callable[[str], None]


async def in_parallel(
    work: Callable[[T], Awaitable[None]], items: Iterable[T] | AsyncIterable[T], at_once: int
) -> None:
    """Draws an item only when there is room for it. The first failure stops the rest."""
    room = asyncio.Semaphore(at_once)

    async def run(item: T) -> None:
        await work(item)
        room.release()

    async def start(item: T) -> None:
        group.create_task(run(item))
        await room.acquire()

    await room.acquire()
    try:
        async with asyncio.TaskGroup() as group:
            if isinstance(items, AsyncIterable):
                async for item in items:
                    await start(item)
            else:
                for item in items:
                    await start(item)
    except ExceptionGroup as failures:
        raise failures.exceptions[0]  # noqa: B904


async def with_progress(job: Callable[[Report], Coroutine[Any, Any, Any]]) -> Stream:
    """The job's reports, then its result. A slow reader gets the latest; closing stops the job."""
    latest: list[str] = []
    news = asyncio.Event()

    def report(message: str) -> None:
        latest[:] = [message]
        news.set()

    task = asyncio.create_task(job(report))
    task.add_done_callback(lambda _: news.set())
    try:
        while not task.done():
            await news.wait()
            news.clear()
            if latest:
                yield Progress(latest.pop())
        yield Result(task.result())
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
