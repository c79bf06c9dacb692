"""The end of a trunk that runs the streams."""

import asyncio
import pickle
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from deployments.trunk.notes import Letterbox, Notes
from deployments.trunk.wire import (
    BATCH_GAP_SECONDS,
    BEAT_SECONDS,
    IDLE_STREAMS,
    MAX_BATCH_BYTES,
    MISSED_READER_BEATS,
    PROBE,
    TICKET_SECONDS,
    WINDOW_BYTES,
    Batch,
    Call,
    HandOver,
    Outcome,
    Start,
    Ticket,
    encode,
)
from serve_app.errors import failure_of
from serve_app.events import Action, Ending, Failed
from serve_app.observability.watch import current_watch
from serve_app.requests import Caller
from serve_app.service import TOKENS, Service, Stream

_outflow: ContextVar["_Outflow | None"] = ContextVar("outflow", default=None)


class _Outflow:
    def __init__(self, trunk: "_Trunk", number: int, start: Start) -> None:
        self.reaches = start.reaches
        self._trunk, self._number = trunk, number
        self._sent = self._read = 0
        self._stopped = False
        self._room = asyncio.Event()
        self._outcome: asyncio.Future[Ending] | None = None
        self.task = asyncio.create_task(self._pump(start.asked))

    async def _pump(self, asked: bytes) -> None:
        _outflow.set(self)
        put, number, has_spoken = self._trunk.put, self._number, False
        try:
            async with aclosing(self._trunk.service(*pickle.loads(asked))) as events:
                async for event in events:
                    if self._outcome:
                        continue  # the ending, which the reader has
                    try:
                        data = encode(event)
                    except (TypeError, ValueError) as error:
                        failed = Failed("internal", f"an event cannot be sent as JSON: {error}")
                        return put(number, encode(failed))
                    is_token = type(event) in TOKENS
                    put(number, data, urgent=not (is_token and has_spoken))
                    has_spoken = has_spoken or is_token
                    self._sent += len(data)
                    # A stream that was read is never repeated, and so neither is an agent's tool.
                    window = 0 if type(event) is Action else WINDOW_BYTES
                    while self._sent - self._read > window:
                        self._room.clear()
                        await self._room.wait()
        except Exception as error:
            put(number, encode(failure_of(error)))
        except asyncio.CancelledError as error:
            if not self._stopped:  # its reader would wait for as long as the trunk has other work
                stray = RuntimeError("the service was cancelled from within")
                stray.__cause__ = error
                put(number, encode(failure_of(stray)))
            raise

    def stop(self) -> None:
        self._stopped = True
        self.task.cancel()

    async def hand_over(self, service: str, request: object, caller: Caller) -> Stream:
        """Stays open, and so is counted as open, until the reader says how it ended."""
        self._watch, self._outcome = current_watch(), self._trunk.loop.create_future()
        if self._watch:
            self._watch.handing_over()
        self._trunk.put(self._number, HandOver(service, Call.of(request, caller)))
        yield await self._outcome

    def take(self, note: int | Outcome | None) -> None:
        if isinstance(note, int):
            self._read = max(self._read, note)
            self._room.set()
            return
        if note and self._watch:
            self._watch.adopt(note.times)
        if note and note.ending and self._outcome and not self._outcome.done():
            self._outcome.set_result(note.ending)
        else:
            self.stop()


def handing_over(name: str, service: Service[Any]) -> Service[Any]:
    """For a caller that passes every event on, and ends with this service's ending."""

    def stream(request: object, caller: Caller) -> Stream:
        if (outflow := _outflow.get()) and name in outflow.reaches:
            return outflow.hand_over(name, request, caller)
        return service(request, caller)

    return stream


class _Trunk:
    def __init__(self, carrier: int, service: Service[Any], forget: Callable[[], object]) -> None:
        self.carrier, self.service, self._forget = carrier, service, forget
        self.loop = asyncio.get_running_loop()
        self.open_until = 0.0
        self._outflows: dict[int, _Outflow] = {}
        self._pending: deque[tuple[int, bytes | HandOver]] = deque()
        self._changed = asyncio.Event()
        self.probed = self._is_due = self._closed = False
        self._gap: asyncio.TimerHandle | None = None
        self._last_batch = 0.0
        self._unheard = 0
        self._timer = self.loop.call_later(BEAT_SECONDS, self._beat)

    def start(self, number: int, start: Start) -> _Outflow:
        def forget(_: object) -> None:
            del self._outflows[number]
            if not self._outflows:
                self._changed.set()

        outflow = self._outflows[number] = _Outflow(self, number, start)
        outflow.task.add_done_callback(forget)
        return outflow

    def take(self, notes: Notes) -> None:
        self._unheard = 0
        for number, note in notes:
            if isinstance(note, Start):
                self.start(number, note)
            elif outflow := self._outflows.get(number):
                outflow.take(note)
            elif number == PROBE:
                self.probed = True
                self._send_now()

    def put(self, number: int, entry: bytes | HandOver, urgent: bool = True) -> None:
        if urgent:
            self._send_now()
        elif not self._pending:
            wait = self._last_batch + BATCH_GAP_SECONDS - self.loop.time()
            if wait > 0 and len(self._outflows) > IDLE_STREAMS:
                self._gap = self.loop.call_later(wait, self._send_now)
            else:
                self._send_now()
        self._pending.append((number, entry))

    def _send_now(self) -> None:
        self._is_due = True
        self._changed.set()

    async def gathered(self) -> list[tuple[int, bytes | HandOver]] | None:
        """What has gathered, once it is due. None once nothing is open or may come."""
        while True:
            is_over = self._closed or (not self._outflows and self.loop.time() > self.open_until)
            if is_over and not self._pending:
                return None
            if self._is_due:
                break
            self._changed.clear()
            await self._changed.wait()
        if self._gap:
            self._gap.cancel()
        self._gap, self._last_batch = None, self.loop.time()
        entries, size = [], 0
        while self._pending and size < MAX_BATCH_BYTES:
            entries.append(numbered := self._pending.popleft())
            entry = numbered[1]
            size += len(entry if isinstance(entry, bytes) else entry.call.asked)
        self._is_due = bool(self._pending)
        return entries

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._forget()
        self._changed.set()
        self._timer.cancel()
        for outflow in self._outflows.values():
            outflow.stop()

    def _beat(self) -> None:
        self._send_now()
        self._timer = self.loop.call_later(BEAT_SECONDS, self._beat)
        self._unheard += 1
        if self._unheard > MISSED_READER_BEATS:
            self.close()


class Sender:
    """`replicas` goes into each ticket, and `lag` into the answer to a probe."""

    def __init__(
        self, host: str, service: Service[Any], replicas: int | None, lag: Callable[[], float]
    ) -> None:
        self._service, self._replicas, self._lag = service, replicas, lag
        self._letterbox = Letterbox(host, self._deliver)
        self.trunks: dict[str, _Trunk] = {}

    async def carry(
        self, link: str, number: int, start: Start
    ) -> AsyncGenerator[Ticket | Batch, None]:
        """The messages of one Serve call."""
        if not (trunk := self.trunks.get(link)):
            trunk = self.trunks[link] = _Trunk(number, self._service, lambda: self.trunks.pop(link))
        if self._replicas:
            trunk.open_until = trunk.loop.time() + TICKET_SECONDS + BEAT_SECONDS
        outflow, lag = trunk.start(number, start), 0.0
        try:
            yield Ticket(self._letterbox.address, trunk.carrier, self._replicas)
            if trunk.carrier == number:
                while (entries := await trunk.gathered()) is not None:
                    probed, trunk.probed = trunk.probed, False
                    lag = self._lag() if probed else lag
                    yield Batch(lag, probed, entries)
            else:
                await asyncio.wait([outflow.task])
        finally:
            outflow.stop()
            if trunk.carrier == number:
                trunk.close()

    def close(self) -> None:
        self._letterbox.close()

    def _deliver(self, link: str, carrier: int, notes: Notes | None) -> None:
        """A request that comes too late never runs, and its caller sends it elsewhere."""
        if (trunk := self.trunks.get(link)) and trunk.carrier == carrier:
            if notes is None:
                trunk.close()
            else:
                trunk.take(notes)
