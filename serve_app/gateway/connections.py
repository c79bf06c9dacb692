"""uvicorn's connections, with bounds on what comes before a key, and fewer writes."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode

MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 30.0
MAX_STRANGER_BYTES = 64 * 1024
_MAX_GATHERED_BYTES = 64 * 1024
_CHECKPOINT: Any = {"type": "checkpoint"}


class GatheringTransport:
    """Joins the writes of one turn of the event loop, since each write is a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._gathered = bytearray()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._gathered:
            self._soon(self._flush)
        self._gathered += data
        if len(self._gathered) > _MAX_GATHERED_BYTES:
            self._flush()  # so that a writer who never waits meets the transport's limit

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def write_eof(self) -> None:
        self._flush()
        self._transport.write_eof()

    def _flush(self) -> None:
        data, self._gathered = self._gathered, bytearray()
        if data and not self._transport.is_closing():
            self._transport.write(data)


class Connection(HttpToolsProtocol):
    """A head is read before any key is checked, so a stranger could else hold memory at will."""

    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, GatheringTransport(transport)))
        self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._progress()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            cause = f"the request line and headers may take {MAX_HEAD_BYTES >> 10} KiB"
            self.transport.write(
                b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
                b"content-length: %d\r\n\r\n%b" % (len(cause), cause.encode())
            )
            self.transport.close()
        elif self._head_bytes and not self._head_timer:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        self._progress()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._progress()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._progress()
        super().on_message_complete()

    def _progress(self) -> None:
        """Trailers count as a head does."""
        self._head_bytes = 0
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


class SocketConnection(WebSocketsSansIOProtocol):
    """Stops reading after MAX_STRANGER_BYTES, and goes on only if the socket is admitted by then.

    A handler that accepts a socket with no key puts `is_stranger` in its scope. A small `max_size`
    would not do: it refuses a large call that is sent right behind its auth frame, and counts
    neither empty fragments nor pings, which pile up too.
    """

    _allowance: int | None = MAX_STRANGER_BYTES

    def data_received(self, data: bytes) -> None:
        is_head = not self.handshake_initiated
        super().data_received(data)
        if self._allowance is None or is_head or self.transport.is_closing():
            return
        self._allowance -= len(data)
        if self._allowance < 0:
            # Behind the frames that have come, since one of them may hold the key.
            self.queue.put_nowait(_CHECKPOINT)
            self.read_paused = True
            self.transport.pause_reading()

    async def receive(self) -> Any:
        while (event := await super().receive()) is _CHECKPOINT:
            self._allowance = None
            if cast(dict[str, Any], self.scope).get("is_stranger"):
                self._turn_away()
                return {"type": "websocket.disconnect", "code": CloseCode.MESSAGE_TOO_BIG}
        return event

    def _turn_away(self) -> None:
        """`fail` discards what still comes. Closing at once would reset, and lose the cause."""
        cause = f"a socket may send {MAX_STRANGER_BYTES >> 10} KiB before a valid key or token"
        self.conn.fail(CloseCode.MESSAGE_TOO_BIG, cause)
        self.close_sent = True
        if not self.transport.is_closing():
            self.close_timer = self.loop.call_later(self.close_timeout, self.transport.close)
            self.transport.write(b"".join(self.conn.data_to_send()))
            with suppress(OSError):  # the client has gone
                self.transport.write_eof()
