"""The end of a trunk that reads the streams."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from contextvars import Context
from itertools import count
from time import monotonic
from typing import Any
from uuid import uuid4

from msgspec import ValidationError
from ray.serve.handle import DeploymentHandle

from deployments.trunk.notes import WayBack
from deployments.trunk.silence import Silence
from deployments.trunk.wire import (
    BEAT_SECONDS,
    MISSED_BEATS,
    TICKET_SECONDS,
    WINDOW_BYTES,
    Batch,
    Call,
    HandOver,
    Note,
    Outcome,
    Start,
    Ticket,
    decode,
)
from serve_app.events import Action, Ending, Failed
from serve_app.observability.metrics import LOST
from serve_app.observability.watch import TokenTimes
from serve_app.requests import Caller
from serve_app.service import TOKENS, Stream

# Long enough for a replica to be replaced.
ROUTING_SECONDS = 60
ROUTING_BEATS = int(ROUTING_SECONDS / BEAT_SECONDS)
# Few, since it may be the request that kills its replicas.
RETRIES = 2
# A larger request would hold up the notes behind it.
MAX_NOTE_BYTES = 1024 * 1024
# Ray takes about a minute to give a silent node up, and may route there until then.
_WARY_SECONDS = 90
_TICKET_WAIT_SECONDS = 0.25
_LOST = b""

logger = logging.getLogger(__name__)


class _Inflow:
    """Events that have arrived and not been read. The sender's window bounds them."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.unread: deque[bytes | HandOver] = deque()
        self.waiter: asyncio.Future[None] | None = None
        self.carrier: int | None = None
        self.way_back: WayBack | None = None
        self.heard = self.unanswered = self.closed = False
        self._untold: list[Note] = []

    def put(self, entry: bytes | HandOver) -> None:
        self.unread.append(entry)
        self.heard = True
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)

    def board(self, carrier: int, way_back: WayBack) -> None:
        self.carrier, self.way_back = carrier, way_back
        way_back.streams += not self.closed
        for note in self._untold:
            way_back.post(self.number, note)

    def tell(self, note: Note, urgent: bool = True) -> None:
        """Until the ticket comes, there is no address."""
        if self.way_back:
            self.way_back.post(self.number, note, urgent)
        else:
            self._untold.append(note)

    def close(self) -> None:
        self.closed = True
        if self.way_back:
            self.way_back.streams -= 1


class Link:
    """Another deployment, as a service. Its streams may be handed over to `others`."""

    def __init__(self, handle: DeploymentHandle[Any], others: Mapping[str, "Link"] = {}) -> None:
        self._name, self._others = handle.deployment_name, others
        self._handle: Any = handle.options(
            method_name="carry",
            stream=True,
            request_serialization="pickle",
            response_serialization="pickle",
        )
        self._id = uuid4().hex
        self._numbers = count()
        self._wary_until = 0.0
        self._replicas: int | None = 1  # until the first ticket says
        self._inflows: dict[int, _Inflow] = {}
        self._calls: dict[int, tuple[asyncio.Task[None], _Inflow]] = {}
        self._ways_back: dict[int, WayBack] = {}
        # For each call that has no ticket yet, a future that is set when that changes.
        self._unrouted: dict[int, asyncio.Future[None]] = {}

    @property
    def open_streams(self) -> int:
        return len(self._inflows)

    @property
    def lag(self) -> float:
        """How late the slowest replica runs that has streams of this link."""
        return max((way.lag for way in self._ways_back.values() if way.streams), default=0.0)

    def __call__(self, request: object, caller: Caller) -> Stream:
        return self._stream(Call.of(request, caller))

    async def _stream(self, call: Call) -> Stream:
        loop = asyncio.get_running_loop()
        deadline, losses = monotonic() + ROUTING_SECONDS, 0
        while True:
            if self._is_worth_waiting(call):
                await asyncio.wait(self._unrouted.values(), timeout=_TICKET_WAIT_SECONDS)
            inflow = self._start(call)
            unread, read, reported, ended, entry = inflow.unread, 0, 0, False, None
            try:
                while not ended:
                    if not unread:
                        inflow.waiter = loop.create_future()
                        await inflow.waiter
                    entry = unread.popleft()
                    if not (entry and isinstance(entry, bytes)):
                        break
                    try:
                        event = decode(entry)
                    except ValidationError as error:  # as a user's generator can make one
                        inflow.tell(None)
                        event = Failed("internal", f"{self._name} sent a faulty event: {error}")
                    ended = isinstance(event, Ending)
                    read += len(entry)
                    if read - reported > WINDOW_BYTES // 2 or type(event) is Action:
                        inflow.tell(reported := read)
                    yield event
            finally:
                self._inflows.pop(inflow.number).close()
                if not (ended or isinstance(entry, HandOver)):
                    inflow.tell(None)
            if ended:
                return
            if isinstance(entry, HandOver):
                break
            if not inflow.unanswered:
                deadline, losses = monotonic() + ROUTING_SECONDS, losses + 1
            if read or not call.may_repeat or losses > RETRIES or monotonic() > deadline:
                LOST[self._name] += 1
                logger.warning("%s went away with request %s", self._name, call.request_id)
                yield Failed("unavailable", f"the {self._name} service went away", retryable=True)
                return

        # Here and not in a generator of its own, which would cost each token.
        onward = self._others[entry.service]._stream(entry.call)
        times, ending = TokenTimes(), None
        del call, entry  # they may be large, and the stream long
        try:
            async with aclosing(onward):
                async for event in onward:
                    if type(event) in TOKENS:
                        times.token()
                    elif isinstance(event, Ending):
                        ending = event
                    yield event
        finally:
            inflow.tell(Outcome(ending, times), urgent=False)

    def _start(self, call: Call) -> _Inflow:
        number, start = next(self._numbers), Start(call.asked, tuple(self._others))
        inflow = self._inflows[number] = _Inflow(number)
        if (carrier := self._carrier_for(call)) is not None:
            inflow.board(carrier, self._ways_back[carrier])
            inflow.tell(start)
        else:
            # In the caller's context, Serve would cancel the call and its riders with the caller.
            task = asyncio.create_task(self._call(inflow, call, start), context=Context())
            self._calls[number] = task, inflow
            self._unrouted[number] = task.get_loop().create_future()
        return inflow

    def _carrier_for(self, call: Call) -> int | None:
        """That of the least busy replica, if every replica's ticket is still good."""
        if not (self._replicas and _fits_a_note(call)):
            return None
        # One request goes by the router a little early, so that the others need not.
        then = monotonic() + (0 if self._unrouted else TICKET_SECONDS / 4)
        good = [(way.streams, n) for n, way in self._ways_back.items() if way.good_until > then]
        return min(good)[1] if len(good) >= self._replicas else None

    def _is_worth_waiting(self, call: Call) -> bool:
        """In a burst, the tickets that are on their way come sooner than one for each would."""
        expected = bool(self._replicas) and len(self._unrouted) == self._replicas
        return expected and _fits_a_note(call) and self._carrier_for(call) is None

    async def _call(self, inflow: _Inflow, call: Call, start: Start) -> None:
        number, messages, finished, began = inflow.number, None, False, monotonic()
        link = self._id
        try:
            messages = self._handle.remote(link, number, start)
            async with Silence(lambda: self._patience(call, inflow)):
                ticket = await anext(messages)
            self._routed(number)
            if ticket.carrier in self._calls:
                way_back = self._board(link, inflow, ticket, began)
                if ticket.carrier == number:
                    await self._unload(messages, way_back)
                else:
                    async for _ in messages:
                        pass
                finished = True
                if ticket.carrier != number and ticket.carrier in self._calls:
                    return  # the ending is on its way, or the carrier will tell of its loss
            elif link == self._id and not inflow.heard:
                # The replica holds a trunk that we gave up. Under a new name, we get a new one.
                self._id = uuid4().hex
        except Exception as error:
            if not self._is_unwanted(inflow):
                logger.warning("%s failed request %s: %r", self._name, call.request_id, error)
            if isinstance(error, TimeoutError):
                inflow.unanswered = not inflow.way_back
                if inflow.way_back:
                    self._wary_until = monotonic() + _WARY_SECONDS
        except asyncio.CancelledError:
            pass  # by a lost note, a lost carrier, or the end of the event loop
        finally:
            self._routed(number)
            del self._calls[number]
            if way := self._ways_back.pop(number, None):
                way.close()
            if messages is not None and not finished:
                messages.cancel()
        self._break_off(number, cancel_riders=not finished)

    def _routed(self, number: int) -> None:
        if waited_for := self._unrouted.pop(number, None):
            waited_for.set_result(None)

    def _board(self, link: str, inflow: _Inflow, ticket: Ticket, asked_at: float) -> WayBack:
        if not (way_back := self._ways_back.get(ticket.carrier)):
            carrying = self._calls[ticket.carrier][0]
            way_back = self._ways_back[ticket.carrier] = WayBack(link, ticket, carrying.cancel)
        way_back.good_until = max(way_back.good_until, asked_at + TICKET_SECONDS)
        self._replicas = ticket.replicas
        inflow.board(ticket.carrier, way_back)
        return way_back

    def _patience(self, call: Call, inflow: _Inflow) -> int:
        """The beats to wait for a ticket. A slow replica must not have its work done twice."""
        if self._is_unwanted(inflow):
            return 0
        if inflow.heard or not call.may_repeat:
            return ROUTING_BEATS
        return MISSED_BEATS if monotonic() < self._wary_until else ROUTING_BEATS // 2

    def _is_unwanted(self, inflow: _Inflow) -> bool:
        """Its reader left before any sign of a replica, and nothing rides on its call."""
        return inflow.closed and not (inflow.heard or inflow.number in self._ways_back)

    async def _unload(self, batches: AsyncIterator[Batch], way_back: WayBack) -> None:
        inflows = self._inflows
        async with Silence(lambda: MISSED_BEATS) as silence:
            async for way_back.lag_behind, echoes, entries in batches:
                silence.beats = 0
                if echoes:
                    way_back.echoes.returned()
                for stream, entry in entries:
                    if reader := inflows.get(stream):
                        reader.put(entry)

    def _break_off(self, number: int, cancel_riders: bool) -> None:
        """Tells a call's streams that no more will come. One that holds an ending stops there."""
        for inflow in self._inflows.values():
            if number in (inflow.number, inflow.carrier):
                inflow.put(_LOST)
        for task, rider in self._calls.values() if cancel_riders else ():
            if rider.carrier == number:
                task.cancel()


def _fits_a_note(call: Call) -> bool:
    return call.may_repeat and len(call.asked) <= MAX_NOTE_BYTES
