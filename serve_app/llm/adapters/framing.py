"""Finds the messages of a reply in bytes that may be cut anywhere."""

from typing import Protocol

from serve_app import sse
from serve_app.llm.refusals import ProviderError

_TAIL_BYTES = 4096


class Framing(Protocol):
    def feed(self, received: bytes) -> list[bytes]:
        """The messages that are now complete. No bytes mean the end of input."""


def check_size(size: int) -> None:
    if size > sse.MAX_EVENT_BYTES:
        raise ProviderError("provider", f"it sent a message over {sse.MAX_EVENT_BYTES >> 20} MiB")


class Whole:
    """One message, from a server that does not stream."""

    def __init__(self) -> None:
        self._body = bytearray()

    def feed(self, received: bytes) -> list[bytes]:
        self._body += received
        check_size(len(self._body))
        return [] if received else [bytes(self._body)]


class Lines:
    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, received: bytes) -> list[bytes]:
        *lines, rest = (received or b"\n").split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        if rest:
            self._partial += rest
            check_size(len(self._partial))
        return lines


class ServerSentEvents:
    """`tail` is the last bytes, where some servers put an error that is not a proper event."""

    def __init__(self) -> None:
        self._decoder = sse.Decoder()
        self.tail = b"\n"

    def feed(self, received: bytes) -> list[bytes]:
        self.tail = self.tail[-_TAIL_BYTES:] + received
        return self._decoder.feed(received or b"\n\n")
