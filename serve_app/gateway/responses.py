"""Sends a call's messages over HTTP, as one JSON reply or as Server-Sent Events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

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
_TRUE_EVERYWHERE = (401, 403, 413, 429, 503)
_SSE_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]

encode = msgspec.json.Encoder().encode


def status_of(message: Message, on_flow_path: bool) -> int:
    """On flow paths most failures are 200, since TrustGraph's clients drop any other body."""
    status = STATUS.get(message["error"]["code"], 500) if "error" in message else 200
    return 200 if on_flow_path and status not in _TRUE_EVERYWHERE else status


def json_response(message: Message, on_flow_path: bool = False) -> Response:
    status = status_of(message, on_flow_path)
    headers = {"www-authenticate": "Bearer"} if status == 401 else None
    return Response(encode(message), status, headers, "application/json")


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class CallResponse:
    """Runs a call for as long as its caller stays."""

    def __init__(
        self,
        messages: AsyncGenerator[Message, None],
        streaming: bool,
        keep_alive: float,
        on_flow_path: bool = False,
    ) -> None:
        self._messages = messages
        self._streaming = streaming
        self._keep_alive = keep_alive
        self._on_flow_path = on_flow_path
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
                    await self._write(b": keep-alive\n\n")
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()

    async def _answer(self, scope: Scope, receive: Receive) -> None:
        async with aclosing(self._messages) as messages:
            async for message in messages:
                # The headers wait for the first message, so that a refusal has its true status.
                if not self._started and (
                    not self._streaming or status_of(message, self._on_flow_path) != 200
                ):
                    self._streaming = False
                    await json_response(message, self._on_flow_path)(scope, receive, self._send)
                else:
                    await self._write(b"data: %b\n\n" % encode(message), message["end_of_stream"])

    async def _write(self, data: bytes, last: bool = False) -> None:
        self._spoke = True
        if not self._started:
            self._started = True
            start = {"type": "http.response.start", "status": 200, "headers": [*_SSE_HEADERS]}
            await self._send(start)
        if last:
            self._streaming = False
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})
