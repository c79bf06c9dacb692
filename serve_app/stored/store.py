"""A workspace's stored settings: text values, by type and key.

A writer saves all entries under a name of its own, then removes the files that it read. Two at once
leave two files, which readers merge entry by entry. So writers need no lock, and lose nothing.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from uuid import uuid4

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.storage import workspace_uri
from serve_app.stored.folders import Folder, folder_at
from serve_app.stored.full_disk import naming_a_full_disk
from serve_app.stored.watching import Watched

FORMAT = 1
MAX_STORED_BYTES = 32 * 2**20

# A value of None deletes.
Changes = Mapping[tuple[str, str], str | None]


class _Entry(msgspec.Struct, frozen=True):
    type: str
    key: str
    value: str | None  # a deletion is kept, or an older file would bring the value back
    version: int


class _Header(msgspec.Struct):
    format: int


class _File(_Header):
    entries: list[_Entry]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The same object for as long as nothing changes."""

    folder: Folder
    files: list[str]
    entries: dict[tuple[str, str], _Entry]

    @cached_property
    def version(self) -> int:
        return max((entry.version for entry in self.entries.values()), default=0)

    @cached_property
    def types(self) -> dict[str, dict[str, str]]:
        types: dict[str, dict[str, str]] = {}
        for (kind, key), entry in sorted(self.entries.items()):
            if entry.value is not None:
                types.setdefault(kind, {})[key] = entry.value
        return types

    def of(self, kind: str) -> Mapping[str, str]:
        return self.types.get(kind, {})


def read_snapshot(data: str, workspace: str, before: Snapshot | None) -> Snapshot:
    folder = before.folder if before else folder_at(f"{workspace_uri(data, workspace)}/config")
    failed = None
    while True:
        files = sorted(n for n in folder.names() if n.endswith(".json") and not n.startswith("."))
        if before and files == before.files:
            return before
        try:
            entries = [entry for name in files for entry in _entries(name, folder.read(name))]
        except FileNotFoundError:
            if files == failed:
                raise
            failed = files  # a writer has just replaced it
        else:
            # The value breaks a tie, so that every reader picks the same one.
            entries.sort(key=lambda entry: (entry.version, entry.value is None, entry.value))
            return Snapshot(folder, files, {(entry.type, entry.key): entry for entry in entries})


def _entries(name: str, content: bytes) -> list[_Entry]:
    try:
        if msgspec.json.decode(content, type=_Header).format > FORMAT:
            raise ValueError(f"config/{name} was written by a later version of Headwater")
        return msgspec.json.decode(content, type=_File).entries
    except msgspec.DecodeError as error:
        raise ValueError(f"config/{name} is damaged: {error}") from None


def _write(before: Snapshot, changes: Changes) -> None:
    version = before.version + 1
    entries = before.entries | {
        place: _Entry(*place, value, version)
        for place, value in changes.items()
        if value is not None or place in before.entries
    }
    content = msgspec.json.encode(_File(FORMAT, list(entries.values())))
    if len(content) > MAX_STORED_BYTES and any(changes.values()):
        raise HeadwaterError(
            "too-large", f"a workspace's config holds {MAX_STORED_BYTES >> 20} MiB"
        )
    before.folder.write(f"{version:010}-{uuid4().hex}.json", content)
    for name in before.files:
        with suppress(OSError):  # one that stays does no harm, and the next writer removes it
            before.folder.remove(name)


class Store(Watched[Snapshot]):
    def __init__(self, data: str) -> None:
        super().__init__("config", lambda workspace, old: read_snapshot(data, workspace, old))
        self._writing = asyncio.Lock()

    async def change(self, workspace: str, edit: Callable[[Snapshot], Changes]) -> Snapshot:
        """Makes all of the changes or none, durably. `edit` runs in a thread, and may refuse."""
        async with self._writing:
            before = await self.fresh(workspace)
            with naming_a_full_disk():
                await asyncio.to_thread(lambda: _write(before, edit(before)))
        return await self.fresh(workspace)
