"""One WebSocket that carries many calls, told apart by their ids."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from serve_app.errors import HeadwaterError
from serve_app.events import Failed
from serve_app.gateway.access import Access, bearer
from serve_app.gateway.reading import read_json
from serve_app.gateway.responses import encode
from serve_app.limits import MAX_REQUEST_BYTES, MAX_STREAMS_PER_SOCKET
from serve_app.trustgraph.replies import Message, Writer
from serve_app.trustgraph.requests import Call, read_call, writer_for
from serve_app.wiring import Services

CallId = str | int


class Multiplexer:
    def __init__(self, socket: WebSocket, services: Services, access: Access) -> None:
        self._socket = socket
        self._services = services
        self._access = access
        self._token: object = socket.query_params.get("token") or bearer(socket)
        self._calls: dict[CallId, tuple[asyncio.Task[None], Writer]] = {}

    async def run(self) -> None:
        if self._token:
            self._access.check_token(self._token)
        await self._socket.accept()
        try:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                await self._handle(frame.get("bytes") or (frame.get("text") or "").encode())
        finally:
            for task, _ in self._calls.values():
                task.cancel()

    async def _handle(self, data: bytes) -> None:
        """A bad frame gets an error, and the other calls go on."""
        call_id, writer = None, Writer()
        try:
            if len(data) > MAX_REQUEST_BYTES:
                raise HeadwaterError("too-large", f"a frame may hold {MAX_REQUEST_BYTES >> 20} MiB")
            frame = read_json(data)
            if not isinstance(frame, dict):
                raise HeadwaterError("invalid-request", "a frame must be a JSON object")
            if frame.get("type") == "auth":
                return await self._authenticate(frame.get("token"))
            if not isinstance(frame.get("id"), CallId):
                raise HeadwaterError("invalid-request", "a frame needs an id")
            call_id = frame["id"]
            if frame.get("type") == "cancel":
                return await self._end(call_id, Failed("cancelled", "the caller cancelled"))
            if call_id in self._calls:
                # Replies could not be told apart, so the one ending serves both requests.
                return await self._end(call_id, Failed("invalid-request", "this id is in use"))
            self._access.check_token(self._token)
            writer = writer_for(str(frame.get("service")))
            self._start(call_id, frame, writer)
        except HeadwaterError as error:
            await self._reply(call_id, writer.failure(error.event))

    async def _authenticate(self, token: object) -> None:
        self._token = token
        if self._access.admits(token):
            await self._send({"type": "auth-ok", "default_workspace": "default"})
        else:
            await self._send({"type": "auth-failed", "error": "auth failure"})

    def _start(self, call_id: CallId, frame: dict[str, Any], writer: Writer) -> None:
        if len(self._calls) >= MAX_STREAMS_PER_SOCKET:
            message = f"a socket carries {MAX_STREAMS_PER_SOCKET} calls at once"
            raise HeadwaterError("rate-limited", message, retryable=True)
        kind = str(frame.get("service"))
        call = read_call(kind, frame.get("request"), frame.get("flow"), frame.get("workspace"))
        self._calls[call_id] = asyncio.create_task(self._answer(call_id, call, writer)), writer

    async def _answer(self, call_id: CallId, call: Call, writer: Writer) -> None:
        events = self._services[call.service](call.request, call.caller)
        async with aclosing(writer.messages(events, call.streaming)) as messages:
            async for message in messages:
                if message["end_of_stream"]:
                    del self._calls[call_id]
                await self._reply(call_id, message)

    async def _end(self, call_id: CallId, failed: Failed) -> None:
        """Does nothing if the call has just ended by itself."""
        if call_id in self._calls:
            task, writer = self._calls.pop(call_id)
            task.cancel()
            await self._reply(call_id, writer.failure(failed))

    async def _reply(self, call_id: CallId | None, message: Message) -> None:
        envelope = {"id": call_id, "response": message, "complete": message["end_of_stream"]}
        if "error" in message:
            envelope["error"] = message["error"]
        await self._send(envelope)

    async def _send(self, frame: Message) -> None:
        # A closed socket is noticed where frames are received.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send({"type": "websocket.send", "text": encode(frame).decode()})
