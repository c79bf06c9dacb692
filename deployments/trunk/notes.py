"""The way back along a trunk: a connection from the reader to the replica, which carries notes.

A call to the replica's actor would do, but takes as long as a Serve call.
"""

import asyncio
import hmac
import logging
import pickle
import secrets
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import Context
from typing import Any

from deployments.trunk.echo import Echoes
from deployments.trunk.wire import (
    BEAT_SECONDS,
    MISSED_READER_BEATS,
    PROBE,
    READER_BEATS,
    Address,
    Note,
    Ticket,
)

# A note that nobody waits for mostly finds company within this time, and so costs no write.
UNHURRIED_SECONDS = 0.1
_GREETING_SECONDS = 30
_SIZE_BYTES = 4

Notes = list[tuple[int, Note]]
# Takes a link, its carrier, and their notes, or None when the reader has gone.
Deliver = Callable[[str, int, Notes | None], None]

logger = logging.getLogger(__name__)


class WayBack:
    """It also holds what the link knows of that replica. `broken` is called if a note is lost."""

    def __init__(self, link: str, ticket: Ticket, broken: Callable[[], object]) -> None:
        self.streams = 0
        self.lag_behind = self.good_until = 0.0
        self.echoes = Echoes()
        self._link, self._ticket, self._broken = link, ticket, broken
        self._loop = asyncio.get_running_loop()
        self._notes: Notes = []
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._posting = asyncio.create_task(self._post_all(), context=Context())
        self._beating = self._loop.call_later(READER_BEATS * BEAT_SECONDS, self._beat)

    @property
    def lag(self) -> float:
        """It is measured only while somebody reads it."""
        if self.echoes.is_due():
            self.post(PROBE, None)
        return max(self.echoes.seconds, self.lag_behind)

    def post(self, number: int, note: Note, urgent: bool = True) -> None:
        self._notes.append((number, note))
        if urgent:
            self._due.set()
        elif not self._timer:
            self._timer = self._loop.call_later(UNHURRIED_SECONDS, self._due.set)

    def close(self) -> None:
        self._posting.cancel()
        self._beating.cancel()

    def _beat(self) -> None:
        self._due.set()
        self._beating = self._loop.call_later(READER_BEATS * BEAT_SECONDS, self._beat)

    async def _post_all(self) -> None:
        host, port, secret = self._ticket.address
        try:
            _, writer = await asyncio.open_connection(host, port)
            with closing(writer):
                writer.write(secret + _framed((self._link, self._ticket.carrier)))
                while await self._due.wait():
                    self._due.clear()
                    if self._timer:
                        self._timer.cancel()
                    notes, self._notes, self._timer = self._notes, [], None
                    writer.write(_framed(notes))
                    await writer.drain()
        except (OSError, RuntimeError) as error:
            logger.warning("cannot post to the replica at %s:%d: %r", host, port, error)
            self._broken()


class Letterbox:
    """The replica's end. It reads nothing from a peer without the secret of its tickets."""

    def __init__(self, host: str, deliver: Deliver) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        bound = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        self.address = Address(host, bound.getsockname()[1], secrets.token_bytes())
        self._deliver = deliver
        self._serving = asyncio.create_task(self._serve(bound), context=Context())

    def close(self) -> None:
        self._serving.cancel()

    async def _serve(self, bound: socket.socket) -> None:
        with closing(await asyncio.start_server(self._read_all, sock=bound)):
            await asyncio.Future()

    async def _read_all(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Only the reader hangs up in good time, or it could take that for a lost note."""
        secret = self.address.secret
        with closing(writer), suppress(OSError, EOFError, asyncio.CancelledError):
            async with asyncio.timeout(_GREETING_SECONDS):
                if not hmac.compare_digest(await reader.readexactly(len(secret)), secret):
                    return
            link, carrier = await _next_frame(reader)
            try:
                while True:
                    self._deliver(link, carrier, await _next_frame(reader))
            finally:
                self._deliver(link, carrier, None)


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_SIZE_BYTES) + data


async def _next_frame(reader: asyncio.StreamReader) -> Any:
    async with asyncio.timeout(2 * MISSED_READER_BEATS * BEAT_SECONDS):
        size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
        return pickle.loads(await reader.readexactly(size))
