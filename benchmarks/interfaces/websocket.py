"""The socket, one for each request. Frames are read here, so that it costs what SSE does."""

import base64
import struct
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httptools
import orjson

from benchmarks.interfaces import Ask, Message, fields_of, text_of
from benchmarks.interfaces.http import Exchange
from benchmarks.tally import Broken, Reader

_UPGRADE = [
    "connection: upgrade",
    "upgrade: websocket",
    "sec-websocket-version: 13",
    f"sec-websocket-key: {base64.b64encode(bytes(16)).decode()}",
]
# A frame's first byte, if it is a whole message.
_TEXT, _PING, _PONG = 0x81, 0x89, 0x8A
# In place of a length, these say how many bytes of length follow.
_LENGTH_BYTES = {126: 2, 127: 8}


def _frame(kind: int, payload: bytes) -> bytes:
    """Masked with zeros, which leave the payload as it is."""
    size = len(payload)
    if size < 126:
        head = struct.pack("!BB", kind, 0x80 | size)
    elif size < 2**16:
        head = struct.pack("!BBH", kind, 0x80 | 126, size)
    else:
        head = struct.pack("!BBQ", kind, 0x80 | 127, size)
    return head + bytes(4) + payload


class _Socket(Exchange):
    def __init__(self, reader: Reader, unsent: list[Message]) -> None:
        """Each message is sent when the one before has been answered."""
        super().__init__(reader)
        self._unsent, self._is_open = unsent, False

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() != 101:
            super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        try:
            if self._is_open:
                self._read_frames(self.rest + data)
            else:
                super().data_received(data)
        except httptools.HttpParserUpgrade:
            self._is_open = True
            self._send_next()
        except Broken as failure:
            self.end(failure)

    def _send_next(self) -> None:
        self.transport.write(_frame(_TEXT, orjson.dumps(self._unsent.pop(0))))

    def _read_frames(self, data: bytes) -> None:
        at = 0
        while at + 2 <= len(data):
            start, size = at + 2, data[at + 1]
            if extra := _LENGTH_BYTES.get(size):
                start, size = start + extra, int.from_bytes(data[start : start + extra])
            if start + size > len(data):
                break
            self._read(data[at], data[start : start + size])
            at = start + size
        self.rest = data[at:]

    def _read(self, kind: int, payload: bytes) -> None:
        if kind == _PING:
            self.transport.write(_frame(_PONG, payload))
        elif kind != _TEXT:
            raise Broken(f"a frame of kind {kind:#x} came: {payload!r}")
        elif self._unsent:
            self._send_next()
        else:
            message = orjson.loads(payload)
            self.reader.feed(text_of(message.get("response") or message))
            if message.get("complete"):
                self.end(None)


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    greeting = [{"type": "auth", "token": options.token}] if options.token else []

    async def ask(question: str, reader: Reader) -> None:
        request = fields_of(options, question) | {"streaming": not options.whole}
        call = {"id": "1", "service": options.service, "flow": "default", "request": request}
        await _Socket(reader, [*greeting, call]).run(options, "GET /api/v1/socket", _UPGRADE, b"")

    yield ask
