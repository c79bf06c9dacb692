"""One WebSocket that carries many calls, told apart by their ids."""

import asyncio
from contextlib import ExitStack, aclosing, suppress
from functools import partial

from starlette.requests import HTTPConnection
from starlette.types import Message as Received
from starlette.types import Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from serve_app.access.identity import Identity, admitted
from serve_app.access.keyring import REVOKED
from serve_app.errors import HeadwaterError, failure_of
from serve_app.events import Failed
from serve_app.gateway.access import Access, bearer
from serve_app.gateway.reading import read_json
from serve_app.gateway.responses import encode
from serve_app.gateway.room import Claim, Room
from serve_app.limits import MAX_REQUEST_BYTES, MAX_STREAMS_PER_SOCKET
from serve_app.quota.meter import Meter
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.frames import CallId, frame_of
from serve_app.trustgraph.replies import Writer
from serve_app.trustgraph.requests import Fields, writer_for

MAX_ID_CHARACTERS = 1000
# How long a socket may stay before it has been admitted.
STRANGER_SECONDS = 30.0
_POLICY_VIOLATION = 1008
_MAX_REASON_BYTES = 123
_NOT_ADMITTED = Failed("unauthorized", "a valid key or token is needed in an auth frame")


class Multiplexer:
    def __init__(
        self, socket: WebSocket, edge: Edge, access: Access, meter: Meter, room: Room
    ) -> None:
        self._socket = socket
        self._edge = edge
        self._access = access
        self._meter = meter
        self._room = room
        self._token: object = socket_token(socket)
        self._identity: Identity | None = None
        self._watching = ExitStack()
        self._lease = asyncio.timeout(STRANGER_SECONDS)
        self._calls: dict[CallId, tuple[asyncio.Task[None], Writer]] = {}
        self._telling: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Raises HeadwaterError to refuse the socket, or to close it."""
        # A gateway that is draining closes the socket once this holds.
        self._socket.scope["is_idle"] = lambda: not (self._calls or self._telling)
        # The connection reads little while this holds.
        self._socket.scope["is_stranger"] = True
        try:
            async with self._lease:
                with self._watching:
                    await self._serve()
        except TimeoutError:
            for call_id in list(self._calls):
                self._end(call_id, REVOKED)
            if self._telling:
                await asyncio.wait(self._telling)
            raise HeadwaterError.of(REVOKED if self._identity else _NOT_ADMITTED) from None
        finally:
            for task, _ in self._calls.values():
                task.cancel()

    async def _serve(self) -> None:
        try:
            await self._identify()
        except HeadwaterError as error:
            if self._token or error.code == "forbidden":
                raise
        await self._socket.accept()
        while (frame := await self._socket.receive())["type"] == "websocket.receive":
            await self._handle(frame)
            if len(self._telling) > MAX_STREAMS_PER_SOCKET:
                await asyncio.wait(self._telling)

    async def _identify(self) -> Identity:
        """Anew for each call, which is then a task that inherits `admitted`."""
        identity = await self._access.identify(self._socket, self._token)
        if identity is not self._identity:
            self._identity = identity
            self._socket.scope["is_stranger"] = False
            self._watching.close()
            self._lease.reschedule(None)
            if identity.key_id:
                expire = partial(self._lease.reschedule, 0)
                self._watching.enter_context(self._access.keyring.watching(identity.key_id, expire))
        admitted.set(identity)
        return identity

    async def _handle(self, received: Received) -> None:
        """A bad frame gets an error, and the other calls go on."""
        call_id, writer = None, Writer()
        try:
            frame = read_frame(received)
            if frame.get("type") == "auth":
                return await self._authenticate(frame.get("token"))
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
            writer = writer_for(str(frame.get("service")))
            await self._identify()
            self._meter.admit()
            self._start(call_id, frame, len(_data_of(received)), writer)
        except Exception as error:
            self._tell(frame_of(call_id, writer.failure(failure_of(error))))

    async def _authenticate(self, token: object) -> None:
        self._token = token
        try:
            workspace = (await self._identify()).workspace or "default"
            self._tell(encode({"type": "auth-ok", "default_workspace": workspace}))
        except HeadwaterError as error:
            cause = "auth failure" if error.code == "unauthorized" else error.message
            self._tell(encode({"type": "auth-failed", "error": cause}))

    def _start(self, call_id: CallId, frame: Fields, size: int, writer: Writer) -> None:
        if self._socket.scope.get("takes_no_calls"):
            raise HeadwaterError("unavailable", "this gateway is stopping; connect again", True)
        if len(self._calls) >= MAX_STREAMS_PER_SOCKET:
            message = f"a socket carries {MAX_STREAMS_PER_SOCKET} calls at once"
            raise HeadwaterError("rate-limited", message, retryable=True)
        claim = Claim(self._room, admitted.get().key_id)
        claim.grow_to(size)
        task = asyncio.create_task(self._answer(call_id, frame, writer))
        task.add_done_callback(lambda _: claim.release())
        self._calls[call_id] = task, writer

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


async def close_for(send: Send, cause: str) -> None:
    reason = cause.encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
    with suppress(WebSocketDisconnect, RuntimeError, OSError):  # it is closed already
        await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": reason})


def _data_of(received: Received) -> bytes:
    return received.get("bytes") or (received.get("text") or "").encode()


def read_frame(received: Received) -> Fields:
    data = _data_of(received)
    if len(data) > MAX_REQUEST_BYTES:
        raise HeadwaterError("too-large", f"a frame may hold {MAX_REQUEST_BYTES >> 20} MiB")
    frame = read_json(data)
    if not isinstance(frame, dict):
        raise HeadwaterError("invalid-request", "a frame must be a JSON object")
    return frame
