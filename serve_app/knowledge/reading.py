"""Reads uploads outside the server's process, and bounds the text that is in memory at once."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from serve_app.confinement import Confinement, CrashError, TooMuchMemoryError, TooMuchTimeError
from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers import read, refusal
from serve_app.knowledge.splitting import PASSAGE_CHARACTERS
from serve_app.knowledge.tasks import Report
from serve_app.requests import IngestRequest

MEMORY_BYTES = 2**30
MEMORY_PER_BYTE = 20
MOST_MEMORY_BYTES = 2 * 2**30
SECONDS = 30
SECONDS_PER_MEGABYTE = 10
CHARACTERS_AT_ONCE = 100_000_000
# Less than this never waits. The number of uploads that a replica takes bounds those.
_LITTLE_TEXT = 2_000_000

_CHILDREN = Confinement(at_once=2, niceness=10)


async def read_confined(request: IngestRequest) -> list[Document]:
    size = len(request.content)
    memory = min(MEMORY_BYTES + MEMORY_PER_BYTE * size, MOST_MEMORY_BYTES)
    seconds = SECONDS + SECONDS_PER_MEGABYTE * (size // 10**6)
    try:
        return await _CHILDREN.run(read, request, memory=memory, seconds=seconds)
    except TooMuchMemoryError:
        cause = HeadwaterError(
            "too-large", f"it takes over {memory >> 20:,} MiB of memory; split it"
        )
    except TooMuchTimeError:
        cause = HeadwaterError("too-large", f"it takes over {seconds:g} seconds of CPU; split it")
    except CrashError as error:
        cause = HeadwaterError("invalid-request", f"the file may be damaged: {error}")
    raise refusal(request, cause)


class Room:
    """Text takes over ten times its size until it is stored, so large documents take turns."""

    def __init__(self) -> None:
        self._taken = 0
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def holding(
        self, documents: list[Document], request: IngestRequest, report: Report
    ) -> AsyncIterator[None]:
        """Empties the list afterwards. One that has to wait does so meanwhile, and reads again."""
        characters = characters_in(documents)
        if not self._fits(characters):
            documents.clear()
            report("waiting for other large documents")
        async with self.taking(characters):
            documents[:] = documents or await read_confined(request)
            yield
            documents.clear()

    @asynccontextmanager
    async def taking(self, characters: int) -> AsyncIterator[None]:
        while not self._fits(characters):
            self._freed.clear()
            await self._freed.wait()
        share = characters if characters >= _LITTLE_TEXT else 0
        self._taken += share
        try:
            yield
        finally:
            self._taken -= share
            self._freed.set()

    def _fits(self, characters: int) -> bool:
        alone = characters < _LITTLE_TEXT or not self._taken
        return alone or self._taken + characters <= CHARACTERS_AT_ONCE


def characters_in(documents: Iterable[Document]) -> int:
    """The shortest section costs a vector too, as a whole passage does."""
    sections = (section for document in documents for section in document.sections)
    return sum(max(len(section.text), PASSAGE_CHARACTERS) for section in sections)
