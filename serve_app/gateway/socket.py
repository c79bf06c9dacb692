"""One WebSocket that carries many calls, told apart by their ids."""

import asyncio
from contextlib import aclosing, suppress

from starlette.requests import HTTPConnection
from starlette.types import Message as Received
from starlette.websockets import WebSocket, WebSocketDisconnect

from serve_app.errors import HeadwaterError, failure_of
from serve_app.events import Failed
from serve_app.gateway.access import Access, bearer
from serve_app.gateway.reading import read_json
from serve_app.gateway.responses import encode
from serve_app.limits import MAX_REQUEST_BYTES, MAX_STREAMS_PER_SOCKET
from serve_app.quota.meter import Meter
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.frames import CallId, frame_of
from serve_app.trustgraph.replies import Writer
from serve_app.trustgraph.requests import Fields, writer_for

MAX_ID_CHARACTERS = 1000


class Multiplexer:
    def __init__(self, socket: WebSocket, edge: Edge, access: Access, meter: Meter) -> None:
        self._socket = socket
        self._edge = edge
        self._access = access
        self._meter = meter
        self._token: object = socket_token(socket)
        self._calls: dict[CallId, tuple[asyncio.Task[None], Writer]] = {}
        self._telling: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        # A gateway that is draining closes the socket once this holds.
        self._socket.scope["is_idle"] = lambda: not (self._calls or self._telling)
        if self._token:
            self._access.check_token(self._token)
        await self._socket.accept()
        try:
            while (frame := await self._socket.receive())["type"] == "websocket.receive":
                self._handle(frame)
                if len(self._telling) > MAX_STREAMS_PER_SOCKET:
                    await asyncio.wait(self._telling)
        finally:
            for task, _ in self._calls.values():
                task.cancel()

    def _handle(self, received: Received) -> None:
        """A bad frame gets an error, and the other calls go on."""
        call_id, writer = None, Writer()
        try:
            frame = read_frame(received)
            if frame.get("type") == "auth":
                return self._authenticate(frame.get("token"))
            if not isinstance(frame.get("id"), CallId):
                raise HeadwaterError("invalid-request", "a frame needs an id")
            if len(str(frame["id"])) > MAX_ID_CHARACTERS:
                raise HeadwaterError(
                    "invalid-request", f"an id may have {MAX_ID_CHARACTERS} characters"
                )
            call_id = frame["id"]
            if frame.get("type") == "cancel":
                return self._end(call_id, Failed("cancelled", "the caller cancelled"))
            if call_id in self._calls:
                # Replies could not be told apart, so the one ending serves both requests.
                return self._end(call_id, Failed("invalid-request", "this id is in use"))
            self._access.check_token(self._token)
            writer = writer_for(str(frame.get("service")))
            self._meter.admit()
            self._start(call_id, frame, writer)
        except Exception as error:
            self._tell(frame_of(call_id, writer.failure(failure_of(error))))

    def _authenticate(self, token: object) -> None:
        self._token = token
        if self._access.admits(token):
            self._tell(encode({"type": "auth-ok", "default_workspace": "default"}))
        else:
            self._tell(encode({"type": "auth-failed", "error": "auth failure"}))

    def _start(self, call_id: CallId, frame: Fields, writer: Writer) -> None:
        if self._socket.scope.get("takes_no_calls"):
            raise HeadwaterError("unavailable", "this gateway is stopping; connect again", True)
        if len(self._calls) >= MAX_STREAMS_PER_SOCKET:
            message = f"a socket carries {MAX_STREAMS_PER_SOCKET} calls at once"
            raise HeadwaterError("rate-limited", message, retryable=True)
        self._calls[call_id] = asyncio.create_task(self._answer(call_id, frame, writer)), writer

    async def _answer(self, call_id: CallId, frame: Fields, writer: Writer) -> None:
        kind, body = str(frame.get("service")), frame.get("request")
        flow, workspace = frame.get("flow"), frame.get("workspace")
        try:
            messages, _ = await self._edge.answer(kind, body, flow, workspace, writer)
            async with aclosing(messages):
                async for message in messages:
                    reply = frame_of(call_id, message)
                    if message["end_of_stream"]:
                        self._finish(call_id, reply)
                    else:
                        await self._send(reply)
        except Exception as error:
            self._finish(call_id, frame_of(call_id, writer.failure(failure_of(error))))

    def _finish(self, call_id: CallId, last: bytes) -> None:
        del self._calls[call_id]
        self._tell(last)

    def _end(self, call_id: CallId, failed: Failed) -> None:
        """Does nothing if the call has just ended by itself."""
        if call_id in self._calls:
            task, writer = self._calls.pop(call_id)
            task.cancel()
            self._tell(frame_of(call_id, writer.failure(failed)))

    def _tell(self, frame: bytes) -> None:
        """Sends without waiting, so that a client that is not reading can still cancel."""
        task = asyncio.create_task(self._send(frame))
        self._telling.add(task)
        task.add_done_callback(self._telling.discard)

    async def _send(self, frame: bytes) -> None:
        # A closed socket is noticed where frames are received.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._socket.send({"type": "websocket.send", "text": frame.decode()})


def socket_token(connection: HTTPConnection) -> str | None:
    return connection.query_params.get("token") or bearer(connection)


def read_frame(received: Received) -> Fields:
    data = received.get("bytes") or (received.get("text") or "").encode()
    if len(data) > MAX_REQUEST_BYTES:
        raise HeadwaterError("too-large", f"a frame may hold {MAX_REQUEST_BYTES >> 20} MiB")
    frame = read_json(data)
    if not isinstance(frame, dict):
        raise HeadwaterError("invalid-request", "a frame must be a JSON object")
    return frame
