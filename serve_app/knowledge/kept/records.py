"""Serves the shelves of every workspace, off the event loop."""

import asyncio
import logging
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from serve_app.errors import HeadwaterError
from serve_app.knowledge.kept.cores import Cores
from serve_app.knowledge.kept.files import Files, Uploads
from serve_app.knowledge.kept.shelves import Record, Shelf, all_library_uris, library_uri
from serve_app.knowledge.requests import RecordRequest

SWEEP_SECONDS = 3600

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Shelves:
    """Those of one workspace."""

    def __init__(self, library: str) -> None:
        self.files = Files(library)
        self.uploads = Uploads(library)
        self.cores = Cores(library)
        self.processing = Shelf(f"{library}/processing", "processing record")
        self.collections = Shelf(f"{library}/collections", "collection")

    def serve(self, request: RecordRequest) -> list[Record]:
        shelf: Shelf = getattr(self, request.shelf)
        if request.action == "list":
            return list(shelf.records())
        if request.id is None:
            raise HeadwaterError("invalid-request", "id: is required")
        if request.action != "put":
            record = shelf.get(request.id)
        if request.action in ("put", "update"):
            record = shelf.put(request.id, request.details)
        elif request.action == "remove":
            shelf.remove(request.id)
        return [record]

    def forget_collection(self, name: str) -> bool:
        """Says whether it had a record."""
        for record in self.processing.records():
            if record.get("collection") == name:
                self.processing.remove(record["id"])
        known = self.collections.find(name)
        self.collections.remove(name)
        return bool(known)


class Records:
    def __init__(self, data: str) -> None:
        self._data = data
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # A thread runs on after its caller has left, and must keep its turn until it ends.
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._sweeping = asyncio.create_task(self._sweep())

    async def use(self, workspace: str, work: Callable[[Shelves], T]) -> T:
        """One at a time in each workspace."""
        return await self._in_turn(library_uri(self._data, workspace), work)

    async def aclose(self) -> None:
        self._sweeping.cancel()
        await asyncio.wait([self._sweeping])

    async def _in_turn(self, library: str, work: Callable[[Shelves], T]) -> T:
        turn = self._turns[library]

        def run() -> T:
            with turn:
                return work(Shelves(library))

        async with self._queues[library]:
            return await asyncio.to_thread(run)

    async def _sweep(self) -> None:
        while True:
            libraries = []
            try:
                libraries = await asyncio.to_thread(all_library_uris, self._data)
            except OSError as error:
                logger.warning("could not look for abandoned uploads: %s", error)
            for library in libraries:
                try:
                    await self._in_turn(library, lambda kept: kept.uploads.remove_abandoned())
                except (OSError, HeadwaterError) as error:
                    logger.warning("could not clear the uploads in %s: %s", library, error)
            await asyncio.sleep(SWEEP_SECONDS)
