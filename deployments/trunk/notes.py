"""The way back along a trunk."""

import asyncio
import logging
import pickle
from collections.abc import Callable
from contextvars import Context
from typing import Any

import ray

from deployments.trunk.sending import deliver
from deployments.trunk.wire import BEAT_SECONDS, READER_BEATS, Note, Ticket

# A note that nobody waits for mostly finds company within this time, and so costs no call.
UNHURRIED_SECONDS = 0.1

logger = logging.getLogger(__name__)
_actors: dict[str, Any] = {}
_KNOWN_ACTORS = 1024


class WayBack:
    """Posts notes to a replica's actor. One call is under way at a time, which keeps their order.

    It also holds what the link knows of that replica. `broken` is called if a note is lost.
    """

    def __init__(self, link: str, ticket: Ticket, broken: Callable[[], object]) -> None:
        self.streams = 0
        self.lag = self.good_until = 0.0
        self._link, self._ticket, self._broken = link, ticket, broken
        self._loop = asyncio.get_running_loop()
        self._notes: list[tuple[int, Note]] = []
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._posting = asyncio.create_task(self._post_all(), context=Context())
        self._beating = self._loop.call_later(READER_BEATS * BEAT_SECONDS, self._beat)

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
        try:
            call = (await _actor(self._ticket.actor)).__ray_call__
            while await self._due.wait():
                self._due.clear()
                if self._timer:
                    self._timer.cancel()
                notes, self._notes, self._timer = self._notes, [], None
                await call.remote(deliver, self._link, self._ticket.carrier, pickle.dumps(notes))
        except Exception as error:
            logger.debug("cannot post to %s: %r", self._ticket.actor, error)
            self._broken()


async def _actor(name: str) -> Any:
    if name not in _actors:
        if len(_actors) >= _KNOWN_ACTORS:
            _actors.clear()
        _actors[name] = await asyncio.to_thread(ray.get_actor, name, namespace="serve")
    return _actors[name]
