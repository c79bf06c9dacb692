"""One streamed HTTP exchange with a provider, whatever its wire format."""

import asyncio
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import aiohttp
import msgspec
from yarl import URL

from serve_app.addresses import is_loopback
from serve_app.events import Done, Event
from serve_app.llm.pacing import Pacer
from serve_app.llm.refusals import ProviderError, refusal
from serve_app.service import Stream

CONNECT_SECONDS = 10
MAX_ERROR_BYTES = 65536
STALE_CONNECTIONS = 2


class Parser(Protocol):
    """Turns the bytes of one reply into events."""

    @property
    def over(self) -> bool:
        """The provider has said that nothing follows, or has reported an error."""

    def feed(self, received: bytes) -> list[Event]:
        """The events that these bytes complete. No bytes mean the end of input."""

    def ending(self) -> Done:
        """Raises ProviderError unless the answer is complete."""


@dataclass(frozen=True)
class Endpoint:
    url: URL
    headers: Mapping[str, str]
    key: str | None = None

    @cached_property
    def proxy(self) -> str | None:
        host = self.url.host or ""
        direct = is_loopback(host) or urllib.request.proxy_bypass(host)
        return None if direct else urllib.request.getproxies().get(self.url.scheme)


class Http:
    def __init__(self) -> None:
        self._pacer = Pacer()
        self._draining: set[asyncio.Task[None]] = set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "accept-encoding": "identity"},
            read_bufsize=32768,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def stream(
        self, endpoint: Endpoint, body: object, parser_for: Callable[[str], Parser]
    ) -> Stream:
        """Posts `body`, and reads the reply with the parser for its content type."""
        response = await self._post(endpoint, body)
        parser, pacer, answering = parser_for(response.content_type), self._pacer, False
        pacer.streams += 1
        try:
            while not parser.over:
                try:
                    received = await response.content.readany()
                except (aiohttp.ClientError, OSError):
                    break  # whether that lost anything is for the parser to say
                events = parser.feed(received)
                answering = answering or bool(events)
                if answering and response.connection and response.connection.transport:
                    pacer.rest(response.connection.transport)
                for event in events:
                    yield event
                if not received:
                    break
            done = parser.ending()
        except BaseException:
            response.close()
            raise
        finally:
            pacer.streams -= 1
        self._release(response)
        yield done

    async def _post(self, endpoint: Endpoint, body: object) -> aiohttp.ClientResponse:
        try:
            response = await self._send(endpoint, msgspec.json.encode(body))
            if response.status == 200:
                return response
            async with response:
                try:
                    explanation = await response.content.readexactly(MAX_ERROR_BYTES)
                except asyncio.IncompleteReadError as short:
                    explanation = short.partial
        except (aiohttp.ClientError, OSError) as error:
            # The text of a response error repeats the URLs, which may hold credentials.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else error
            message = f"no reply from {endpoint.url.origin()}: {cause}"
            raise ProviderError("provider", message, retryable=True) from error
        if endpoint.key:
            explanation = explanation.replace(endpoint.key.encode(), b"[key]")
        raise refusal(response.status, explanation, response.headers.get("retry-after", ""))

    async def _send(self, endpoint: Endpoint, data: bytes) -> aiohttp.ClientResponse:
        post = partial(
            self._session.post,
            endpoint.url,
            data=data,
            headers=endpoint.headers,
            proxy=endpoint.proxy,
            allow_redirects=False,
        )
        # A server may close a kept connection just as it is used again.
        for _ in range(STALE_CONNECTIONS):
            try:
                return await post()
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                continue
        return await post()

    def _release(self, response: aiohttp.ClientResponse) -> None:
        """Keeps the connection for the next request, without making this ending wait for that."""

        async def drain() -> None:
            async with response:
                with suppress(aiohttp.ClientError, OSError):
                    await asyncio.wait_for(response.content.wait_eof(), 1)

        if not response.content.is_eof():
            task = asyncio.create_task(drain())
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)
