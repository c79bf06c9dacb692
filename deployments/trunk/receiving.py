"""The end of a trunk that reads the streams."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextvars import Context
from functools import lru_cache
from itertools import count
from typing import Any, Self
from uuid import uuid4

import ray
from ray.serve.handle import DeploymentHandle

from deployments.trunk.sending import report
from deployments.trunk.wire import (
    BEAT_SECONDS,
    MISSED_BEATS,
    WINDOW_BYTES,
    Batch,
    Ticket,
    decode,
    may_repeat,
)
from serve_app.events import Action, Ending, Failed
from serve_app.observability.metrics import LOST
from serve_app.requests import Caller
from serve_app.service import Stream

# Long enough for a replica to be replaced.
ROUTING_SECONDS = 60
ROUTING_BEATS = int(ROUTING_SECONDS / BEAT_SECONDS)
# Few, since it may be the request that kills its replicas.
RETRIES = 2
# Ray takes about a minute to give a silent node up, and may route there until then.
_WARY_SECONDS = 90
_LOST = b""

logger = logging.getLogger(__name__)


class _Inflow:
    """Events that have arrived and not been read. The sender's window bounds them."""

    def __init__(self) -> None:
        self.unread: deque[bytes] = deque()
        self.waiter: asyncio.Future[None] | None = None
        self.ticket: Ticket | None = None
        self.read: int | None = 0
        self.heard = self.unanswered = False

    def rides_on(self, carrier: int) -> bool:
        return self.ticket is not None and self.ticket.carrier == carrier

    def put(self, data: bytes) -> None:
        self.unread.append(data)
        self.heard = True
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)


class _Silence:
    """A timeout in beats. A stall of our own loop counts as one, and so blames no replica."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self.beats = 0
        self._limit = limit
        self._timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._timer = self._loop.call_later(BEAT_SECONDS, self._beat)
        return self

    async def __aexit__(self, *raised: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*raised)

    def _beat(self) -> None:
        self.beats += 1
        if self.beats < self._limit():
            self._timer = self._loop.call_later(BEAT_SECONDS, self._beat)
        else:
            self._timeout.reschedule(0)


class Link:
    """Another deployment, as a service."""

    def __init__(self, handle: DeploymentHandle[Any]) -> None:
        self._name = handle.deployment_name
        self._handle: Any = handle.options(
            method_name="carry",
            stream=True,
            request_serialization="pickle",
            response_serialization="pickle",
        )
        self._id = uuid4().hex
        self._numbers = count()
        self._wary_until = 0.0
        self._inflows: dict[int, _Inflow] = {}
        self._calls: dict[int, tuple[asyncio.Task[None], _Inflow]] = {}

    @property
    def open_streams(self) -> int:
        return len(self._inflows)

    async def __call__(self, request: object, caller: Caller) -> Stream:
        loop = asyncio.get_running_loop()
        deadline, losses = loop.time() + ROUTING_SECONDS, 0
        while True:
            number, inflow = self._start(request, caller)
            unread, read, reported, ended = inflow.unread, 0, 0, False
            try:
                while not ended:
                    if not unread:
                        inflow.waiter = loop.create_future()
                        await inflow.waiter
                    if not (data := unread.popleft()):
                        break
                    event = decode(data)
                    ended = isinstance(event, Ending)
                    read += len(data)
                    if read - reported > WINDOW_BYTES // 2 or type(event) is Action:
                        inflow.read = reported = read
                        self._report(number, inflow)
                    yield event
            finally:
                del self._inflows[number]
                if not ended:
                    inflow.read = None
                    self._report(number, inflow)
            if ended:
                return
            if not inflow.unanswered:
                deadline, losses = loop.time() + ROUTING_SECONDS, losses + 1
            if read or not may_repeat(request) or losses > RETRIES or loop.time() > deadline:
                LOST[self._name] += 1
                yield Failed("unavailable", f"the {self._name} service went away", retryable=True)
                return

    def _start(self, request: object, caller: Caller) -> tuple[int, _Inflow]:
        number, inflow = next(self._numbers), _Inflow()
        self._inflows[number] = inflow
        # In the caller's context, Serve would cancel the call and its riders with the caller.
        task = asyncio.create_task(self._call(number, inflow, request, caller), context=Context())
        self._calls[number] = task, inflow
        return number, inflow

    async def _call(self, number: int, inflow: _Inflow, request: object, caller: Caller) -> None:
        messages, finished = None, False
        try:
            messages = self._handle.remote(self._id, number, request, caller)
            async with _Silence(lambda: self._patience(request, inflow)):
                inflow.ticket = ticket = await anext(messages)
            if inflow.read != 0:
                self._report(number, inflow)
            if ticket.carrier == number:
                await self._unload(messages)
                finished = True
            elif ticket.carrier in self._calls:
                async for _ in messages:
                    pass
                finished = True
                if ticket.carrier in self._calls:
                    return  # the ending is on its way, or the carrier will tell of its loss
        except Exception as error:
            logger.warning("%s failed request %s: %r", self._name, caller.request_id, error)
            if isinstance(error, TimeoutError) and inflow.ticket:
                self._wary_until = time.monotonic() + _WARY_SECONDS
            inflow.unanswered = isinstance(error, TimeoutError) and not inflow.ticket
        finally:
            del self._calls[number]
            if messages is not None and not finished:
                messages.cancel()
        self._break_off(number)
        if not finished:
            for task, rider in self._calls.values():
                if rider.rides_on(number):
                    task.cancel()

    def _patience(self, request: object, inflow: _Inflow) -> int:
        """The beats to wait for a ticket. A slow replica must not have its work done twice."""
        if inflow.heard or not may_repeat(request):
            return ROUTING_BEATS
        return MISSED_BEATS if time.monotonic() < self._wary_until else ROUTING_BEATS // 2

    async def _unload(self, batches: AsyncIterator[Batch]) -> None:
        inflows = self._inflows
        async with _Silence(lambda: MISSED_BEATS) as silence:
            async for batch in batches:
                silence.beats = 0
                for stream, data in batch:
                    if reader := inflows.get(stream):
                        reader.put(data)

    def _break_off(self, number: int) -> None:
        """Tells a call's streams that no more will come. One that holds an ending stops there."""
        for stream, inflow in self._inflows.items():
            if stream == number or inflow.rides_on(number):
                inflow.put(_LOST)

    def _report(self, number: int, inflow: _Inflow) -> None:
        """Without a ticket there is no address yet, and `_call` reports when it comes."""
        if inflow.ticket:
            arguments = inflow.ticket, self._id, number, inflow.read
            asyncio.get_running_loop().run_in_executor(None, _send_report, *arguments)


def _send_report(ticket: Ticket, link: str, number: int, read: int | None) -> None:
    try:
        _actor(ticket.actor).__ray_call__.remote(report, link, number, read)
    except ValueError:
        logger.debug("cannot report to %s, which is gone", ticket.actor)


@lru_cache(maxsize=1024)
def _actor(name: str) -> Any:
    return ray.get_actor(name, namespace="serve")
