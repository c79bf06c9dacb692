"""Lets one process at a time, of all that share `data`, do a piece of work."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from uuid import uuid4

from filelock import AsyncFileLock

from serve_app.knowledge.kept.shelves import discard, folder_of, names_in
from serve_app.stored.folders import Folder

# A claim that has not been renewed for this long is that of a process that died.
CLAIM_SECONDS = 60.0


def turn_at(uri: str) -> AbstractAsyncContextManager[object]:
    return _claim(uri) if "://" in uri else AsyncFileLock(f"{uri}.lock")


@asynccontextmanager
async def _claim(uri: str) -> AsyncIterator[None]:
    """An object store has no locks. Of two that each write and then look, one sees the other."""
    folder, name = await asyncio.to_thread(folder_of, uri), uuid4().hex

    async def keep_renewing() -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 6)
            with suppress(OSError):
                await asyncio.to_thread(_renew, folder, name)

    renewing = None
    try:
        while not await asyncio.to_thread(_is_alone, folder, name):  # noqa: ASYNC110
            await asyncio.sleep(random.uniform(0, CLAIM_SECONDS / 60))
        renewing = asyncio.create_task(keep_renewing())
        yield
    finally:
        if renewing:
            renewing.cancel()
        await asyncio.to_thread(discard, folder, name)


def _renew(folder: Folder, name: str) -> None:
    folder.write(name, str(time.time()).encode())


def _is_alone(folder: Folder, name: str) -> bool:
    _renew(folder, name)
    for other in set(names_in(folder)) - {name}:
        with suppress(FileNotFoundError):
            if time.time() - float(folder.read(other)) < CLAIM_SECONDS:
                discard(folder, name)
                return False
            folder.remove(other)
    return True
