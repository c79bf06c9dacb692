"""AWS's binary event stream."""

import json
import struct
from functools import lru_cache
from zlib import crc32

from serve_app.llm.adapters.framing import check_size

_PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, a checksum of those
_CHECKSUM = 4
_DAMAGED = b'{"error": "a frame of its reply is damaged"}'


class AwsFrames:
    """Gives each frame as `{"NAME": payload}`, or as `{"error": ...}`.

    botocore's own reader costs more for each frame than all the rest of a token's parsing.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, received: bytes) -> list[bytes]:
        messages: list[bytes] = []
        buffer = self._buffer
        buffer += received
        while len(buffer) >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(buffer)
            payload_at = _PRELUDE.size + headers_length
            if crc32(buffer[:8]) != checksum or length < payload_at + _CHECKSUM:
                return [*messages, _DAMAGED]
            if len(buffer) < length:
                check_size(length)
                break
            frame = bytes(buffer[: length - _CHECKSUM])
            if crc32(frame) != int.from_bytes(buffer[length - _CHECKSUM : length]):
                return [*messages, _DAMAGED]
            del buffer[:length]
            before, after = _wrapping(frame[_PRELUDE.size : payload_at])
            messages.append(before + (frame[payload_at:] or b"{}") + after)
        return messages


@lru_cache(maxsize=32)
def _wrapping(raw_headers: bytes) -> tuple[bytes, bytes]:
    from botocore.eventstream import EventStreamHeaderParser

    try:
        headers = EventStreamHeaderParser().parse(raw_headers)
    except (LookupError, ValueError, struct.error):
        headers = {":error-message": "a frame of its reply has unreadable headers"}
    if headers.get(":message-type") == "event":
        return b"{%s:" % json.dumps(str(headers.get(":event-type"))).encode(), b"}"
    kind = headers.get(":exception-type") or headers.get(":error-code")
    known = {"type": str(kind), "message": str(headers.get(":error-message") or kind)}
    return b'{"error":%s,"error":' % json.dumps(known).encode()[:-1], b"}}"
