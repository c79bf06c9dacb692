"""The asyncio client. Only this module imports aiohttp."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from serve_app.client import values
from serve_app.client.calls import Call, Calls, ReadOnce
from serve_app.client.endpoint import CONNECT_TIMEOUT
from serve_app.client.failures import cut_off, timed_out
from serve_app.client.replies import reader_for, result_of, text_of
from serve_app.events import Event

P = ParamSpec("P")
T = TypeVar("T")
_PIECE_BYTES = 2**18


class AsyncStream(ReadOnce[AsyncGenerator[Event, None]]):
    """One call's events, ending in `Done`. Reading sends the call; leaving the loop cancels it."""

    def __aiter__(self) -> AsyncGenerator[Event, None]:
        return self._take()

    async def text(self) -> str:
        """The whole answer."""
        return "".join([text_of(event) async for event in self])

    async def result(self) -> Any:
        """The value of a call that answers in JSON."""
        return result_of([event async for event in self])


def _awaited(
    plan: Callable[Concatenate[Calls[Any], P], values.Plan[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(plan)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        stream, read = plan(client, *args, **kwargs)
        return read([event async for event in stream])

    return method


class AsyncClient(Calls[AsyncStream]):
    """Each call has a connection of its own, so there is nothing to close and no pool to fill."""

    ingest = _awaited(values.ingest)
    search = _awaited(values.search)
    documents = _awaited(values.documents)
    collections = _awaited(values.collections)
    delete_document = _awaited(values.delete_document)
    delete_collection = _awaited(values.delete_collection)
    models = _awaited(values.models)
    status = _awaited(values.status)
    call_json = _awaited(values.call_json)

    def _stream(self, call: Call) -> AsyncStream:
        return AsyncStream(self._events(call))

    async def _events(self, call: Call) -> AsyncGenerator[Event, None]:
        connecting = min(call.timeout or CONNECT_TIMEOUT, CONNECT_TIMEOUT)
        timeout = aiohttp.ClientTimeout(connect=connecting, sock_read=call.timeout)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout) as session,
                await self._open(session, call) as reply,
            ):
                reader = reader_for(call, reply.status, reply.headers.get)
                read = reply.content.readany
                while not reader.ended:
                    for event in reader.feed(await read()):
                        yield event
        except aiohttp.ClientConnectorError as error:
            raise self._endpoint.unreachable(error.os_error) from error
        except aiohttp.ConnectionTimeoutError as error:
            raise self._endpoint.unreachable("timed out") from error
        except aiohttp.ClientHttpProxyError as error:
            raise self._endpoint.unreachable(f"the proxy answered HTTP {error.status}") from None
        except TimeoutError as error:
            raise timed_out(call.timeout) from error
        except (OSError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise cut_off() from error

    async def _open(self, session: aiohttp.ClientSession, call: Call) -> aiohttp.ClientResponse:
        is_large = len(call.body) > _PIECE_BYTES
        waiting = True

        async def pieces() -> AsyncGenerator[bytes, None]:
            for start in range(0, len(call.body), _PIECE_BYTES):
                if waiting and call.timeout is not None:
                    stall.reschedule(asyncio.get_running_loop().time() + call.timeout)
                yield call.body[start : start + _PIECE_BYTES]

        try:
            # aiohttp has no timeout for writing.
            async with asyncio.timeout(call.timeout if is_large else None) as stall:
                return await session.request(
                    call.method,
                    URL(call.url, encoded=True),
                    headers=call.headers | {"Content-Length": str(len(call.body))},
                    data=pieces() if is_large else call.body,
                    # A server that refuses an upload midway hangs up, and its reason would be lost.
                    expect100=is_large,
                    # A redirect would hand the token to another host.
                    allow_redirects=False,
                    proxy=self._proxy,
                )
        finally:
            waiting = False

    @cached_property
    def _proxy(self) -> str | None:
        """aiohttp's own reading of the environment would also send passwords from `.netrc`."""
        url = URL(self._endpoint.url)
        proxy = getproxies().get(url.scheme)
        if not proxy or self._endpoint.is_local or proxy_bypass(url.raw_authority):
            return None
        scheme, given, _ = proxy.partition("://")
        if given and scheme not in ("http", "https"):
            raise self._endpoint.unreachable(f"a {scheme} proxy is not supported")
        return proxy if given else f"http://{proxy}"
