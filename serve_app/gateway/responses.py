"""Sends a call's messages over HTTP, as one JSON reply or as Server-Sent Events."""

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Protocol, TypeVar

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from serve_app.trustgraph.replies import Message

STATUS = {
    "invalid-request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not-found": 404,
    "too-large": 413,
    "rate-limited": 429,
    "internal": 500,
    "provider": 502,
    "unavailable": 503,
    "timeout": 504,
}
# What the caller's program has to act on, so every door gives these their true status.
REFUSALS = (401, 403, 413, 429, 503)
_SSE_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]

MessageT = TypeVar("MessageT")
MessageT_contra = TypeVar("MessageT_contra", contravariant=True)

encode = msgspec.json.Encoder().encode


class Wire(Protocol[MessageT_contra]):
    """How one format puts its messages on HTTP."""

    def reply(self, message: MessageT_contra, streaming: bool) -> Response | None:
        """Asked while no byte has been sent: the whole reply, or None to stream this message."""

    def chunk(self, message: MessageT_contra) -> bytes:
        """The message as Server-Sent Events. It may be empty."""


def reply_with(body: object, status: int = 200, retry_after: float | None = None) -> Response:
    headers = {"www-authenticate": "Bearer"} if status == 401 else {}
    if status in (429, 503):
        headers["retry-after"] = str(math.ceil(retry_after or 1))
    return Response(encode(body), status, headers, "application/json")


def status_of(message: Message, on_flow_path: bool) -> int:
    """On flow paths most failures are 200, since TrustGraph's clients drop any other body."""
    status = STATUS.get(message["error"]["code"], 500) if "error" in message else 200
    return 200 if on_flow_path and status not in REFUSALS else status


def json_response(message: Message, on_flow_path: bool = False) -> Response:
    retry_after = message.get("error", {}).get("retry_after")
    return reply_with(message, status_of(message, on_flow_path), retry_after)


class _OwnWire:
    def __init__(self, on_flow_path: bool) -> None:
        self._on_flow_path = on_flow_path

    def reply(self, message: Message, streaming: bool) -> Response | None:
        if streaming and status_of(message, self._on_flow_path) == 200:
            return None
        return json_response(message, self._on_flow_path)

    def chunk(self, message: Message) -> bytes:
        return b"data: %b\n\n" % encode(message)


class WireResponse:
    """Runs a call for as long as its caller stays."""

    def __init__(
        self,
        wire: Wire[MessageT],
        messages: AsyncGenerator[MessageT, None],
        streaming: bool,
        keep_alive: float,
    ) -> None:
        self._wire: Wire[Any] = wire
        self._messages = messages
        self._streaming = streaming
        self._keep_alive = keep_alive
        self._started = self._spoke = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        answering = asyncio.create_task(self._answer(scope, receive))
        leaving = asyncio.create_task(_hang_up(receive))
        try:
            while not (answering.done() or leaving.done()):
                self._spoke = False
                done, _ = await asyncio.wait(
                    (answering, leaving), timeout=self._keep_alive, return_when="FIRST_COMPLETED"
                )
                if self._streaming and not (done or self._spoke):
                    await self._start()
                    await send(_body(b": keep-alive\n\n"))
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()

    async def _answer(self, scope: Scope, receive: Receive) -> None:
        send, chunk, whole = self._send, self._wire.chunk, None
        async with aclosing(self._messages) as messages:
            async for message in messages:
                # The headers wait for the first message, so that a refusal has its true status.
                if not self._started:
                    if whole := self._wire.reply(message, self._streaming):
                        break
                    await self._start()
                self._spoke = True
                await send(_body(chunk(message)))
        self._streaming = False
        if whole:
            await whole(scope, receive, send)
        else:
            await self._start()
            await send({"type": "http.response.body"})

    async def _start(self) -> None:
        if not self._started:
            self._started = True
            await self._send(
                {"type": "http.response.start", "status": 200, "headers": [*_SSE_HEADERS]}
            )


class CallResponse(WireResponse):
    """A call in Headwater's own messages, which are TrustGraph's too."""

    def __init__(
        self,
        messages: AsyncGenerator[Message, None],
        streaming: bool,
        keep_alive: float,
        on_flow_path: bool = False,
    ) -> None:
        super().__init__(_OwnWire(on_flow_path), messages, streaming, keep_alive)


def _body(data: bytes) -> dict[str, Any]:
    return {"type": "http.response.body", "body": data, "more_body": True}


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
