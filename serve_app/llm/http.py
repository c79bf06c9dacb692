"""One streamed HTTP exchange with a provider, whatever its wire format."""

import asyncio
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Protocol

import aiohttp
import msgspec
from aiohttp.http import HttpProcessingError
from yarl import URL

from serve_app.addresses import is_loopback
from serve_app.events import Event
from serve_app.llm.pacing import Pacer
from serve_app.llm.refusals import ProviderError, refusal
from serve_app.service import Stream

CONNECT_SECONDS = 10
MAX_ERROR_BYTES = 65536
ERROR_SECONDS = 5
_SECRET_HEADERS = ("authorization", "api-key", "x-amz-security-token")
_SHORTEST_SECRET = 4  # to hide a stand-in such as "x" would garble every message

Signer = Callable[[URL, bytes], Awaitable[Mapping[str, str]]]


class Parser(Protocol):
    """Turns the bytes of one reply into events."""

    @property
    def over(self) -> bool:
        """The provider has said that nothing follows, or has reported an error."""

    def feed(self, received: bytes) -> list[Event]:
        """The events that these bytes complete. No bytes mean the end of input."""

    def ending(self) -> list[Event]:
        """The last events, of which the last is Done. Raises unless the answer is complete."""


@dataclass(frozen=True, repr=False)
class Endpoint:
    """`sign` gives the headers that differ from one request to the next."""

    url: URL
    headers: Mapping[str, str]
    sign: Signer | None = None

    @cached_property
    def proxy(self) -> str | None:
        host = self.url.host or ""
        direct = is_loopback(host) or urllib.request.proxy_bypass(host)
        return None if direct else urllib.request.getproxies().get(self.url.scheme)


class Http:
    def __init__(self) -> None:
        self._pacer = Pacer()
        self._draining: set[asyncio.Task[None]] = set()
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "accept-encoding": "identity"},
            read_bufsize=32768,
            trace_configs=[tracing],
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def stream(self, endpoint: Endpoint, body: object, parser: Parser) -> Stream:
        """Posts `body` as JSON and parses the reply. Its errors hold no secret that it sent."""
        try:
            data = msgspec.json.encode(body)
        except UnicodeEncodeError:
            raise ProviderError("invalid-request", "the request is not valid Unicode") from None
        headers = endpoint.headers
        if endpoint.sign:
            headers = {**headers, **await endpoint.sign(endpoint.url, data)}
        try:
            response = await self._post(endpoint, headers, data)
            pacer, answering = self._pacer, False
            pacer.streams += 1
            try:
                while not parser.over:
                    try:
                        received = await response.content.readany()
                    except (aiohttp.ClientError, HttpProcessingError, OSError):
                        received = b""  # whether that lost anything is for the parser to say
                    events = parser.feed(received)
                    answering = answering or bool(events)
                    if answering and response.connection and response.connection.transport:
                        pacer.rest(response.connection.transport)
                    for event in events:
                        yield event
                    if not received:
                        break
                events = parser.ending()
            except BaseException:
                response.close()
                raise
            finally:
                pacer.streams -= 1
        except ProviderError as error:
            raise error.without(secrets_in(endpoint.url, headers)) from None
        self._release(response)
        for event in events:
            yield event

    async def _post(
        self, endpoint: Endpoint, headers: Mapping[str, str], data: bytes
    ) -> aiohttp.ClientResponse:
        connection = {"reused": False}
        try:
            response = await self._session.post(
                endpoint.url,
                data=data,
                headers=headers,
                proxy=endpoint.proxy,
                allow_redirects=False,
                trace_request_ctx=connection,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _no_reply(endpoint.url, error, connection["reused"]) from None
        if response.status == 200:
            return response
        explanation = b""
        async with response:
            with suppress(aiohttp.ClientError, HttpProcessingError, OSError):
                async with asyncio.timeout(ERROR_SECONDS):
                    async for received in response.content.iter_any():
                        explanation += received
                        if len(explanation) > MAX_ERROR_BYTES:
                            break
        raise refusal(response.status, explanation, response.headers)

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


async def _note_reuse(session: object, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx["reused"] = True


def _no_reply(url: URL, error: Exception, reused: bool) -> ProviderError:
    # Some errors repeat the whole URL, which may hold credentials.
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else error
    message = f"no reply from {url.origin()}: {str(cause).partition(' for http')[0]}"
    if isinstance(error, aiohttp.ClientConnectorError):
        return ProviderError("provider", message, not isinstance(error, aiohttp.ClientSSLError))
    # A server may close a kept connection just as it is used again, so there is no need to wait.
    stale = reused and isinstance(
        error, aiohttp.ServerDisconnectedError | aiohttp.ClientOSError | ConnectionResetError
    )
    return ProviderError("provider", message, True, 0 if stale else None)


def secrets_in(url: URL, headers: Mapping[str, str]) -> list[str]:
    sent = [value for name, value in headers.items() if name.lower() in _SECRET_HEADERS]
    sent += [value for name, value in url.query.items() if name != "api-version"]
    secrets = [value.removeprefix("Bearer ") for value in (*sent, url.password or "")]
    return [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
