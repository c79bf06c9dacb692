"""The import sockets. Frames are gathered, and handed to the library a batch at a time."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from serve_app.errors import HeadwaterError
from serve_app.knowledge.rdf.terms import CONTEXT, Quad, literal
from serve_app.knowledge.requests import AddTriplesRequest
from serve_app.requests import ListRequest
from serve_app.trustgraph.knowledge.calling import ask, of_user_in
from serve_app.trustgraph.knowledge.terms import LOADED_BLANK, read_node, read_triple
from serve_app.trustgraph.operations import Context, field_of
from serve_app.trustgraph.requests import Fields

BATCH_CHARACTERS = 2**20
BATCH_SECONDS = 1.0
# Triples with a loader's blank nodes wait for the end of the import, up to this much.
HELD_CHARACTERS = 64 * 2**20
MOST_COLLECTIONS = 1000
# The pauses before each further try, while the library is away.
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, 60)
_ITEMS_ON_THE_LOOP = 500

Reader = Callable[[object], Quad | None]
logger = logging.getLogger(__name__)


async def triples(context: Context, frames: AsyncIterator[Fields]) -> None:
    await _Import(context, "triples", read_triple).run(frames)


async def entity_contexts(context: Context, frames: AsyncIterator[Fields]) -> None:
    await _Import(context, "entities", _read_context).run(frames)


def _read_context(item: object) -> Quad | None:
    if not isinstance(item, dict):
        raise HeadwaterError("invalid-request", "each item must have an entity and a context")
    entity, text = read_node(item.get("entity")), field_of(item, "context", str)
    # The loader read its file again for these, so such a node is in none of its triples.
    is_useless = LOADED_BLANK.fullmatch(entity) or not text.strip()
    return None if is_useless else Quad(entity, CONTEXT, literal(text))


@dataclass
class _Target:
    """A collection that frames have named."""

    context: Context
    collection: str
    ready: list[Quad] = field(default_factory=list)
    held: list[Quad] = field(default_factory=list)
    is_open: bool = False


class _Import:
    def __init__(self, context: Context, key: str, read: Reader) -> None:
        self._context, self._key, self._read = context, key, read
        self._targets: dict[tuple[str, str], _Target] = {}
        self._sending = asyncio.Lock()
        self._ready_size = self._held_size = self._skipped = 0
        self._first_fault = ""

    async def run(self, frames: AsyncIterator[Fields]) -> None:
        """What is bad is skipped, since an importer that is cut off loses all that follows."""
        ticking = asyncio.create_task(self._tick())
        try:
            async for frame in frames:
                await self._take(frame)
                if self._ready_size >= BATCH_CHARACTERS:
                    await self._send(more=True)
        finally:
            ticking.cancel()
            await asyncio.shield(self._finish())
        if self._skipped:
            # The error's text is kept off the log, so the count has a line of its own.
            logger.warning("an import skipped %d bad items", self._skipped)
            message = f"skipped {self._skipped:,} bad items; the first: {self._first_fault}"
            raise HeadwaterError("invalid-request", message)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(BATCH_SECONDS)
            with suppress(HeadwaterError):  # the batch stays, so the reader meets this too
                await self._send(more=True)

    async def _take(self, frame: Fields) -> None:
        try:
            target = self._target(frame.get("metadata") or {})
            if "unreadable" in frame:
                raise HeadwaterError("invalid-request", str(frame["unreadable"]))
            items = field_of(frame, self._key, list) if self._key in frame else [frame]
        except HeadwaterError as error:
            if error.code == "forbidden":
                raise  # so would all its frames be, and an importer notices only a closed socket
            self._skip(error)
            return
        for number, item in enumerate(items, 1):
            try:
                if quad := self._read(item):
                    self._gather(target, quad)
            except HeadwaterError as error:
                self._skip(error)
            if number % _ITEMS_ON_THE_LOOP == 0:
                await asyncio.sleep(0)

    def _target(self, metadata: object) -> _Target:
        if not isinstance(metadata, dict):
            raise HeadwaterError("invalid-request", "metadata: must be an object")
        user, name = metadata.get("user"), metadata.get("collection") or "default"
        if (key := (repr((user, metadata.get("workspace"))), repr(name))) not in self._targets:
            if len(self._targets) == MOST_COLLECTIONS:
                message = f"an import may name {MOST_COLLECTIONS:,} collections"
                raise HeadwaterError("too-large", message)
            ListRequest.checked({"collection": name})
            self._targets[key] = _Target(of_user_in(metadata, self._context), name)
        return self._targets[key]

    def _gather(self, target: _Target, quad: Quad) -> None:
        size = _size(quad)
        is_loaded = LOADED_BLANK.fullmatch(quad.s) or LOADED_BLANK.fullmatch(quad.o)
        if is_loaded:
            self._held_size += size
        if is_loaded and self._held_size <= HELD_CHARACTERS:
            target.held.append(quad)
        else:
            target.ready.append(quad)
            self._ready_size += size

    def _skip(self, error: HeadwaterError) -> None:
        self._skipped += 1
        self._first_fault = self._first_fault or error.message

    async def _finish(self) -> None:
        for target in self._targets.values():
            # Past the limit, some have gone with the loader's names, and the rest must match.
            if target.held and self._held_size <= HELD_CHARACTERS:
                target.held = await asyncio.to_thread(_named_by_content, target.held)
            target.ready += target.held
        await self._send(more=False)

    async def _send(self, more: bool) -> None:
        """A target that fails keeps its triples, and does not stop the others."""
        failure = None
        async with self._sending:
            self._ready_size = 0
            for target in list(self._targets.values()):
                try:
                    while target.ready or (target.is_open and not more):
                        batch = list(_batch(target.ready))
                        is_open = more or len(batch) < len(target.ready)
                        await _deliver(target, batch, is_open)
                        del target.ready[: len(batch)]
                        target.is_open = is_open
                except HeadwaterError as error:
                    failure, self._ready_size = error, BATCH_CHARACTERS
        if failure:
            raise failure


async def _deliver(target: _Target, quads: list[Quad], more: bool) -> None:
    pauses = iter(RETRY_SECONDS)
    while True:
        try:
            batch = {"collection": target.collection, "quads": quads, "more": more}
            await ask(target.context, AddTriplesRequest, **batch)
            return
        except HeadwaterError as error:
            if not (error.retryable and (pause := next(pauses, None))):
                raise
            await asyncio.sleep(pause)


def _size(quad: Quad) -> int:
    return sum(map(len, quad))


def _batch(quads: list[Quad]) -> Iterator[Quad]:
    size = 0
    for quad in quads:
        yield quad
        if (size := size + _size(quad)) >= 2 * BATCH_CHARACTERS:
            return


def _named_by_content(quads: list[Quad]) -> list[Quad]:
    """Swaps each reading's random number for a digest, so that a second import adds nothing."""

    def renamed(quad: Quad, numbers: Callable[[str], str]) -> Quad:
        s, o = (
            term.replace(found[1], numbers(found[1]))
            if (found := LOADED_BLANK.fullmatch(term))
            else term
            for term in (quad.s, quad.o)
        )
        return Quad(s, quad.p, o, quad.g)

    readings: defaultdict[str, list[str]] = defaultdict(list)
    for quad in quads:
        for found in filter(None, map(LOADED_BLANK.fullmatch, (quad.s, quad.o))):
            readings[found[1]].append(" ".join(renamed(quad, lambda _: "")))
    digests = {
        number: hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:32]
        for number, lines in readings.items()
    }
    return [renamed(quad, digests.__getitem__) for quad in quads]
