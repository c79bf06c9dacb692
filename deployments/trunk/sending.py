"""The end of a trunk that runs the streams."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from deployments.trunk.wire import (
    BEAT_SECONDS,
    MAX_BATCH_BYTES,
    WINDOW_BYTES,
    Batch,
    Ticket,
    encode,
)
from serve_app.events import Action, Failed
from serve_app.service import Stream

# By link. Module state, since `report` arrives at the actor and not at the deployment's object.
_trunks: dict[str, "_Trunk"] = {}


class _Outflow:
    def __init__(self, trunk: "_Trunk", number: int, events: Stream) -> None:
        self._sent = self._read = 0
        self._room = asyncio.Event()
        self.task = asyncio.create_task(self._pump(trunk, number, events))

    async def _pump(self, trunk: "_Trunk", number: int, events: Stream) -> None:
        async with aclosing(events):
            async for event in events:
                try:
                    data = encode(event)
                except (TypeError, ValueError) as error:
                    failed = Failed("internal", f"an event cannot be sent as JSON: {error}")
                    trunk.put(number, encode(failed))
                    return
                trunk.put(number, data)
                self._sent += len(data)
                # A stream that was read is never repeated, and so neither is an agent's tool.
                window = 0 if type(event) is Action else WINDOW_BYTES
                while self._sent - self._read > window:
                    self._room.clear()
                    await self._room.wait()

    def report(self, read: int | None) -> None:
        if read is None:
            self.task.cancel()
        else:
            self._read = max(self._read, read)
            self._room.set()


class _Trunk:
    def __init__(self, carrier: int) -> None:
        self.carrier = carrier
        self.loop = asyncio.get_running_loop()
        self.outflows: dict[int, _Outflow] = {}
        self._pending: deque[tuple[int, bytes]] = deque()
        self._changed = asyncio.Event()
        self._beat_due = False
        self._timer = self.loop.call_later(BEAT_SECONDS, self._beat)

    def start(self, number: int, events: Stream) -> asyncio.Task[None]:
        def forget(_: object) -> None:
            del self.outflows[number]
            if not self.outflows:
                self._changed.set()

        outflow = self.outflows[number] = _Outflow(self, number, events)
        outflow.task.add_done_callback(forget)
        return outflow.task

    def put(self, number: int, data: bytes) -> None:
        if not self._pending:
            self._changed.set()
        self._pending.append((number, data))

    async def next_batch(self) -> Batch | None:
        """What has gathered, with no wait for more. None once every stream has ended."""
        while self.outflows and not (self._pending or self._beat_due):
            self._changed.clear()
            await self._changed.wait()
        if not (self.outflows or self._pending):
            return None
        self._beat_due = False
        batch: Batch = []
        size = 0
        while self._pending and size < MAX_BATCH_BYTES:
            batch.append(entry := self._pending.popleft())
            size += len(entry[1])
        return batch

    def close(self) -> None:
        self._timer.cancel()
        for outflow in self.outflows.values():
            outflow.task.cancel()

    def _beat(self) -> None:
        self._beat_due = True
        self._changed.set()
        self._timer = self.loop.call_later(BEAT_SECONDS, self._beat)


class Sender:
    def __init__(self, actor: str) -> None:
        self._actor = actor

    async def carry(
        self, link: str, number: int, events: Stream
    ) -> AsyncGenerator[Ticket | Batch, None]:
        """The messages of one Serve call."""
        trunk = _trunks.get(link) or _trunks.setdefault(link, _Trunk(carrier=number))
        task = trunk.start(number, events)
        try:
            yield Ticket(self._actor, trunk.carrier)
            if trunk.carrier == number:
                while (batch := await trunk.next_batch()) is not None:
                    yield batch
            else:
                await asyncio.wait([task])
        finally:
            task.cancel()
            if trunk.carrier == number:
                del _trunks[link]
                trunk.close()


def report(actor: object, link: str, number: int, read: int | None) -> None:
    """Runs in the replica's actor: the reader has taken `read` bytes, or with None has left."""
    if (trunk := _trunks.get(link)) and (outflow := trunk.outflows.get(number)):
        trunk.loop.call_soon_threadsafe(outflow.report, read)
