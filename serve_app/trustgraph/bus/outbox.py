"""Sends the replies to one request, in order and with no gap before the last."""

import asyncio
from collections import deque
from typing import Any

from _pulsar import MessageBuilder, Result

from serve_app.errors import HeadwaterError

# Replies that the broker has not confirmed. Beyond them the stream, and so its model, waits.
WINDOW = 16


class BrokerError(Exception):
    """The topic pair is of no use until it is opened again."""


class Outbox:
    """Uses the client's callbacks, as its asyncio `send` wakes the event loop for every receipt."""

    def __init__(self, producer: Any, request_id: str | None) -> None:
        self._send_async = producer._producer.send_async
        self._request_id = request_id
        self._loop = asyncio.get_running_loop()
        # The client's thread changes these too. A deque counts atomically.
        self._unconfirmed: deque[None] = deque()
        self._failure: Exception | None = None
        self._waiter: asyncio.Event | None = None

    async def send(self, data: bytes) -> None:
        if len(self._unconfirmed) >= WINDOW or self._failure:
            await self._until_at_most(WINDOW // 2)
        builder = MessageBuilder()
        builder.content(data)
        if self._request_id is not None:
            builder.property("id", self._request_id)
        self._unconfirmed.append(None)
        self._send_async(builder.build(), self._confirm)

    async def send_last(self, data: bytes) -> None:
        """The ending waits for the other receipts, so an answer with a hole never ends well."""
        await self._until_at_most(0)
        await self.send(data)
        await self._until_at_most(0)

    async def _until_at_most(self, count: int) -> None:
        self._waiter = waiter = asyncio.Event()
        try:
            while len(self._unconfirmed) > count and not self._failure:
                await waiter.wait()
                waiter.clear()
        finally:
            self._waiter = None
        if self._failure:
            raise self._failure

    def _confirm(self, result: Any, message_id: Any) -> None:
        """Runs in the client's thread."""
        if result == Result.Ok:
            if message_id.entry_id() < 0:  # an overloaded non-persistent topic
                self._failure = HeadwaterError("unavailable", "the broker dropped a reply", True)
        elif result == Result.MessageTooBig:
            self._failure = HeadwaterError("too-large", "a reply is too large for the broker")
        else:
            self._failure = BrokerError(f"a reply was not sent: {result.name}")
        self._unconfirmed.pop()
        if waiter := self._waiter:
            self._loop.call_soon_threadsafe(waiter.set)
