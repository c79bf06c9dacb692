"""Bounds the memory that large bodies and frames take in a gateway, until their reply is sent."""

from collections import Counter

from serve_app.errors import HeadwaterError

MAX_HELD_BYTES = 512 * 2**20
MAX_HELD_BYTES_OF_A_KEY = 256 * 2**20
# So that uploads never keep a question out.
FREE_BYTES = 2**20


class Room:
    def __init__(self) -> None:
        self.held = 0
        self.held_by: Counter[str | None] = Counter()


class Claim:
    """One request's part of the room."""

    def __init__(self, room: Room, key_id: str | None) -> None:
        self._room, self._key_id, self._size = room, key_id, 0

    def grow_to(self, size: int) -> None:
        if size <= max(self._size, FREE_BYTES):
            return
        more = size - self._size
        if self._key_id and self._room.held_by[self._key_id] + more > MAX_HELD_BYTES_OF_A_KEY:
            message = f"a key may be sending {MAX_HELD_BYTES_OF_A_KEY >> 20} MiB at once"
            raise HeadwaterError("rate-limited", message, retryable=True)
        if self._room.held + more > MAX_HELD_BYTES:
            message = f"a gateway holds {MAX_HELD_BYTES >> 20} MiB of bodies at once; try again"
            raise HeadwaterError("unavailable", message, retryable=True)
        self._add(more)

    def release(self) -> None:
        if self._size:
            self._add(-self._size)

    def _add(self, more: int) -> None:
        self._size += more
        self._room.held += more
        self._room.held_by[self._key_id] += more
