"""Keeps one topic pair served, through outages, until it is told to stop."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

from serve_app.events import Failed
from serve_app.trustgraph.bus.answering import INTERRUPTED, Answerer
from serve_app.trustgraph.bus.broker import Channel, Delivery
from serve_app.trustgraph.bus.settings import Route

RETRY_SECONDS = 0.5
BUSY = Failed("rate-limited", "the bridge is at pulsar.max_requests; try again", retryable=True)


class Station:
    def __init__(
        self,
        route: Route,
        connect: Callable[[], AbstractAsyncContextManager[Channel]],
        answerer: Answerer,
        slots: asyncio.Semaphore,
        report: Callable[[Route, str | None], None],
    ) -> None:
        """`report` is told why the pair is not served, or None once it is."""
        self._route, self._connect, self._answerer = route, connect, answerer
        self._slots, self._report = slots, report
        self._open: dict[str, asyncio.Task[None]] = {}
        # The ids, by key, of requests that have no ending yet and that the broker will not repeat.
        self._owed: dict[str, str | None] = {}
        self._stopping = asyncio.Event()
        self._connected = False
        self.task = asyncio.create_task(self._run())

    def stop(self) -> None:
        """Takes no more requests. `task` ends once the open ones have."""
        self._stopping.set()
        if not self._connected:
            self.task.cancel()

    async def _run(self) -> None:
        while True:
            try:
                async with self._connect() as channel:
                    self._connected = True
                    await self._serve(channel)
            except* Exception as errors:
                self._report(self._route, str(errors.exceptions[0]))
            self._connected = False
            if self._stopping.is_set():
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def _serve(self, channel: Channel) -> None:
        """A failure of the broker in any task cancels them all, and so stops their models."""
        async with asyncio.TaskGroup() as tasks:
            watching = tasks.create_task(channel.watch())
            for key, request_id in list(self._owed.items()):
                await self._answerer.refuse(channel, request_id, INTERRUPTED)
                del self._owed[key]
            receiving = tasks.create_task(self._receive(channel, tasks))
            self._report(self._route, None)
            await self._stopping.wait()
            # A persistent topic would give the open requests to the next bridge, mid-answer.
            if not self._route.redelivers:
                await channel.stop_receiving()
                await receiving
            while self._open:
                await asyncio.wait(self._open.values())
            watching.cancel()
            receiving.cancel()

    async def _receive(self, channel: Channel, tasks: asyncio.TaskGroup) -> None:
        redelivers = self._route.redelivers
        async for delivery in channel.deliveries():
            if self._slots.locked() and not redelivers and delivery.key not in self._open:
                await self._answerer.refuse(channel, delivery.request_id, BUSY)
                await channel.acknowledge(delivery)
                continue
            await self._slots.acquire()
            if self._stopping.is_set() and redelivers:
                self._slots.release()
                await channel.hand_back(delivery)
                continue
            if not redelivers:
                self._owed[delivery.key] = delivery.request_id
            twin = self._open.get(delivery.key)
            task = self._open[delivery.key] = tasks.create_task(self._take(channel, delivery, twin))
            task.add_done_callback(partial(self._forget, delivery.key))

    async def _take(
        self, channel: Channel, delivery: Delivery, twin: asyncio.Task[None] | None
    ) -> None:
        if twin:  # the same request, delivered again while it is being answered
            await asyncio.wait([twin])
        await self._answerer.answer(channel, delivery)
        self._owed.pop(delivery.key, None)
        await channel.acknowledge(delivery)

    def _forget(self, key: str, task: asyncio.Task[None]) -> None:
        self._slots.release()
        if self._open.get(key) is task:
            del self._open[key]
