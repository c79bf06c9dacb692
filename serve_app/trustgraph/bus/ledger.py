"""Which requests have had replies already.

A broker cannot say: it delivers alike a request that lay unread and one that was half answered,
and its count of deliveries starts again when it restarts.
"""

import asyncio
import logging
from collections import OrderedDict
from contextlib import suppress
from enum import Enum
from typing import Protocol

from serve_app.stored.folders import folder_at

# A broker that crashes forgets its latest acknowledgements, so a finished request is kept a while.
KEEP_SECONDS = 3600
KEEP_IN_MEMORY = 20_000
_FINISHED = ".finished"

logger = logging.getLogger(__name__)


class State(Enum):
    NEW = "new"
    BEGUN = "begun"
    FINISHED = "finished"


class Ledger(Protocol):
    async def state(self, key: str) -> State: ...

    async def begin(self, key: str) -> bool:
        """Comes before the first reply. False if another bridge has begun meanwhile."""

    async def finish(self, key: str) -> None: ...


class InMemory:
    """For non-persistent topics, where only a caller that reconnects sends a request again."""

    def __init__(self) -> None:
        self._states: OrderedDict[str, State] = OrderedDict()

    async def state(self, key: str) -> State:
        return self._states.get(key, State.NEW)

    async def begin(self, key: str) -> bool:
        self._note(key, State.BEGUN)
        return True

    async def finish(self, key: str) -> None:
        self._note(key, State.FINISHED)

    def _note(self, key: str, state: State) -> None:
        self._states[key] = state
        if len(self._states) > KEEP_IN_MEMORY:
            self._states.popitem(last=False)


class InStore:
    """For persistent topics: empty files under `data`, which outlive the bridge."""

    def __init__(self, data: str) -> None:
        self._folder = folder_at(f"{data.rstrip('/')}/pulsar/v1")
        self._finished: list[str] = []

    async def state(self, key: str) -> State:
        return await asyncio.to_thread(self._state, key)

    async def begin(self, key: str) -> bool:
        return await asyncio.to_thread(self._begin, key)

    async def finish(self, key: str) -> None:
        try:
            await asyncio.to_thread(self._folder.write, key + _FINISHED, b"")
        except OSError as error:
            logger.warning("cannot record a finished Pulsar request: %s", error)

    async def keep_tidy(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self.sweep)
            except OSError as error:
                logger.warning("cannot clear the record of Pulsar requests: %s", error)
            await asyncio.sleep(KEEP_SECONDS)

    def sweep(self) -> None:
        """Forgets what had finished by the last sweep. What is only begun may yet come back."""
        for name in self._finished:
            for each in (name.removesuffix(_FINISHED), name):
                with suppress(FileNotFoundError):
                    self._folder.remove(each)
        self._finished = [name for name in self._folder.names() if name.endswith(_FINISHED)]

    def _state(self, key: str) -> State:
        for name, state in ((key + _FINISHED, State.FINISHED), (key, State.BEGUN)):
            with suppress(FileNotFoundError):
                self._folder.read(name)
                return state
        return State.NEW

    def _begin(self, key: str) -> bool:
        if new := self._state(key) is State.NEW:
            self._folder.write(key, b"")
        return new
