"""Headwater's services from any Ray driver or deployment."""

import asyncio
import copy
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import aclosing
from functools import cache
from queue import SimpleQueue
from typing import Any

from pydantic import TypeAdapter, ValidationError
from ray import serve
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from deployments.app import APP_NAME, bind_services
from deployments.trunk import Link
from serve_app.errors import HeadwaterError, describe
from serve_app.events import Event, Failed
from serve_app.requests import Caller, Request
from serve_app.service import Reply, Stream, collect
from serve_app.wiring import BLUEPRINTS

__all__ = ["Events", "ServiceHandle", "bind_services", "get_handle"]

_EVENTS_AHEAD = 64
_CLOSING_SECONDS = 1


def get_handle(service: str, app: str = APP_NAME) -> "ServiceHandle":
    """Blocks while it asks Serve, so get a handle once and keep it."""
    _check_name(service)
    try:
        return ServiceHandle(serve.get_deployment_handle(service, app))
    except (KeyError, RayServeException) as error:
        raise HeadwaterError("not-found", f"no application {app!r} runs {service}") from error


class ServiceHandle:
    """Wraps Serve's handle of a service. Threads and event loops may share it, and it pickles."""

    def __init__(self, handle: DeploymentHandle[Any]) -> None:
        _check_name(handle.deployment_name)
        self._handle = handle
        self._request = TypeAdapter(BLUEPRINTS[handle.deployment_name].request)
        self._links: dict[asyncio.AbstractEventLoop, Link] = {}

    def __call__(
        self,
        request: Request | Mapping[str, Any] | None = None,
        /,
        *,
        caller: Caller | None = None,
        **fields: Any,
    ) -> "Events":
        """Takes the service's request, or its fields. Nothing is sent until it is read."""
        if request is not None and fields:
            raise TypeError("give a request or its fields, not both")
        try:
            checked = self._request.validate_python(fields if request is None else request)
        except ValidationError as error:
            raise HeadwaterError("invalid-request", describe(error)) from None
        return Events(lambda: self._link()(checked, caller or Caller()))

    def _link(self) -> Link:
        """A link, and Serve's router behind it, belong to one event loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._links:
            for known in list(self._links):
                if known.is_closed():
                    self._links.pop(known, None)
            self._links[loop] = Link(copy.copy(self._handle))
        return self._links[loop]

    def __reduce__(self) -> tuple[Any, ...]:
        return ServiceHandle, (self._handle,)


class Events:
    """One call's events, ending in `Done`. A failure raises `HeadwaterError`.

    A loop gets the only reference to its generator, which thus closes when the loop is left.
    """

    def __init__(self, start: Callable[[], Stream]) -> None:
        self._unread = [start]

    def __aiter__(self) -> Stream:
        if not self._unread:
            raise RuntimeError("a stream can be read only once")
        return _raising(self._unread.pop())

    def __iter__(self) -> Generator[Event, None, None]:
        return _blocking(self.__aiter__())

    def __await__(self) -> Generator[Any, None, Reply]:
        return collect(self.__aiter__()).__await__()

    def reply(self) -> Reply:
        """The whole stream, for code that is not async."""
        reply = asyncio.run_coroutine_threadsafe(collect(self.__aiter__()), _own_loop())
        try:
            return reply.result()
        finally:
            reply.cancel()


async def _raising(start: Callable[[], Stream]) -> Stream:
    async with aclosing(start()) as events:
        async for event in events:
            if isinstance(event, Failed):
                raise HeadwaterError.of(event)
            yield event


def _blocking(events: Stream) -> Generator[Event, None, None]:
    arrived: SimpleQueue[Event | None] = SimpleQueue()
    room, closed, loop = asyncio.Semaphore(_EVENTS_AHEAD), threading.Event(), _own_loop()

    async def pump() -> None:
        try:
            async with aclosing(events):
                async for event in events:
                    arrived.put(event)
                    await room.acquire()
        finally:
            arrived.put(None)
            closed.set()

    pumping = asyncio.run_coroutine_threadsafe(pump(), loop)
    try:
        while (event := arrived.get()) is not None:
            yield event
            loop.call_soon_threadsafe(room.release)
        pumping.result()
    finally:
        pumping.cancel()
        closed.wait(_CLOSING_SECONDS)  # the program may be about to exit


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="headwater-handles", daemon=True).start()
    return loop


def _check_name(service: str) -> None:
    if service not in BLUEPRINTS:
        known = ", ".join(BLUEPRINTS)
        raise HeadwaterError("not-found", f"unknown service {service!r}; there are {known}")
