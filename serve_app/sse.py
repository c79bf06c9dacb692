"""Reads Server-Sent Events from bytes that may be cut anywhere."""

from serve_app.errors import HeadwaterError

MAX_EVENT_BYTES = 64 * 2**20


class Decoder:
    """Works on bytes, since decoded text also breaks lines at characters that JSON allows."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: list[bytes] = []
        self._after_cr = False
        self._size = 0

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that is now complete. Events without any are left out."""
        if not received:
            return []
        if self._after_cr:
            received = received.removeprefix(b"\n")
        self._after_cr = received.endswith(b"\r")
        self._size += len(received)
        if self._size > MAX_EVENT_BYTES:
            raise HeadwaterError("too-large", f"an event is over {MAX_EVENT_BYTES >> 20} MiB")

        lines = received.splitlines()
        unfinished = lines.pop() if lines and received[-1] not in b"\r\n" else None
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if unfinished:
            self._partial.append(unfinished)

        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif not line:
                if event := b"\n".join(data):
                    events.append(event)
                data.clear()
                self._size = 0
        return events
