"""The end of a trunk that reads the streams."""

import asyncio
import logging
from collections import deque
from contextvars import Context
from functools import lru_cache
from itertools import count
from typing import Any
from uuid import uuid4

import ray
from ray.serve.handle import DeploymentHandle

from deployments.trunk.sending import report
from deployments.trunk.wire import WINDOW_BYTES, Ticket, decode, encode
from serve_app.events import Ending, Failed
from serve_app.requests import Caller
from serve_app.service import Stream

# Long enough for a replica to be replaced.
ROUTING_SECONDS = 60

logger = logging.getLogger(__name__)


class _Inflow:
    """Events that have arrived and not been read. The sender's window bounds them."""

    def __init__(self) -> None:
        self.unread: deque[bytes] = deque()
        self.waiter: asyncio.Future[None] | None = None
        self.ticket: Ticket | None = None
        self.read: int | None = 0

    def put(self, data: bytes) -> None:
        self.unread.append(data)
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)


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
        self._inflows: dict[int, _Inflow] = {}
        self._calls: dict[int, asyncio.Task[None]] = {}

    async def __call__(self, request: object, caller: Caller) -> Stream:
        loop, number, inflow = asyncio.get_running_loop(), next(self._numbers), _Inflow()
        self._inflows[number] = inflow
        # In the caller's context, Serve would cancel the call and its riders with the caller.
        call = self._call(number, inflow, request, caller)
        self._calls[number] = loop.create_task(call, context=Context())
        unread, read, reported, ended = inflow.unread, 0, 0, False
        try:
            while not ended:
                if not unread:
                    inflow.waiter = loop.create_future()
                    await inflow.waiter
                data = unread.popleft()
                event = decode(data)
                ended = isinstance(event, Ending)
                if (read := read + len(data)) - reported > WINDOW_BYTES // 2:
                    inflow.read = reported = read
                    self._report(number, inflow)
                yield event
        finally:
            del self._inflows[number]
            if not ended:
                inflow.read = None
                self._report(number, inflow)

    async def _call(self, number: int, inflow: _Inflow, request: object, caller: Caller) -> None:
        inflows, messages = self._inflows, None
        try:
            messages = self._handle.remote(self._id, number, request, caller)
            async with asyncio.timeout(ROUTING_SECONDS):
                inflow.ticket = ticket = await anext(messages)
            if inflow.read != 0:
                self._report(number, inflow)
            async for batch in messages:
                for stream, data in batch:
                    if reader := inflows.get(stream):
                        reader.put(data)
            if ticket.carrier != number and ticket.carrier in self._calls:
                return  # the ending is on its way, or the carrier will tell of its loss
        except Exception as error:
            logger.warning("%s failed request %s: %r", self._name, caller.request_id, error)
            if messages is not None:
                messages.cancel()
        finally:
            del self._calls[number]
        self._break_off(number)

    def _break_off(self, number: int) -> None:
        """Ends a call's streams with an error. One that already holds an ending never reads it."""
        failed = Failed("unavailable", f"the {self._name} service went away", retryable=True)
        for stream, inflow in self._inflows.items():
            if stream == number or (inflow.ticket and inflow.ticket.carrier == number):
                inflow.put(encode(failed))

    def _report(self, number: int, inflow: _Inflow) -> None:
        """Without a ticket there is no address yet, and `_call` reports when it comes."""
        if inflow.ticket:
            arguments = inflow.ticket, self._id, number, inflow.read
            asyncio.get_running_loop().run_in_executor(None, _send_report, *arguments)


def _send_report(ticket: Ticket, link: str, number: int, read: int | None) -> None:
    try:
        _actor(ticket.actor).__ray_call__.remote(report, link, number, read)
    except ValueError:
        logger.warning("cannot report to %s, which is gone", ticket.actor)


@lru_cache(maxsize=1024)
def _actor(name: str) -> Any:
    return ray.get_actor(name, namespace="serve")
