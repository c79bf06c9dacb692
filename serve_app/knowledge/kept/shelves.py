"""Records by id, a file for each, in a folder of a workspace. All of it blocks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.storage import path_name, workspace_uri, workspaces_uri
from serve_app.stored.folders import Folder, folder_at

FORMAT = 1
MAX_RECORD_BYTES = 2**20

T = TypeVar("T")
Record = dict[str, Any]
# Opening a folder in an object store makes a client, and may ask for the bucket's region.
folder_of = lru_cache(maxsize=256)(folder_at)


class _Stored(msgspec.Struct):
    format: int
    value: msgspec.Raw


def packed(value: object) -> bytes:
    return msgspec.json.encode({"format": FORMAT, "value": value})


def unpacked(folder: Folder, name: str, kind: type[T]) -> T:
    content = folder.read(name)
    try:
        stored = msgspec.json.decode(content, type=_Stored)
        if stored.format > FORMAT:
            raise HeadwaterError("internal", f"{name} was written by a later version of Headwater")
        return msgspec.json.decode(stored.value, type=kind)
    except msgspec.DecodeError as error:
        raise HeadwaterError("internal", f"the library's file {name} is damaged: {error}") from None


def names_in(folder: Folder) -> list[str]:
    """In order, and without the files that are still being written."""
    return sorted(name for name in folder.names() if not name.startswith("."))


def discard(folder: Folder, name: str) -> None:
    with suppress(FileNotFoundError):
        folder.remove(name)


def library_uri(data: str, workspace: str) -> str:
    return f"{workspace_uri(data, workspace)}/library"


def all_library_uris(data: str) -> list[str]:
    root = workspaces_uri(data)
    return [f"{root}/{name}/library" for name in names_in(folder_of(root))]


class Shelf:
    """Its callers take turns to write."""

    def __init__(self, uri: str, noun: str) -> None:
        self._folder, self._noun = folder_of(uri), noun

    def records(self) -> Iterator[Record]:
        for name in names_in(self._folder):
            with suppress(FileNotFoundError):
                yield unpacked(self._folder, name, Record)

    def find(self, record_id: str) -> Record | None:
        try:
            return unpacked(self._folder, _name(record_id), Record)
        except FileNotFoundError:
            return None

    def get(self, record_id: str) -> Record:
        if record := self.find(record_id):
            return record
        raise HeadwaterError("not-found", f"there is no {self._noun} {record_id!r:.300}")

    def put(self, record_id: str, details: Record) -> Record:
        """Keeps the details that are not given."""
        before = self.find(record_id)
        record = (before or {}) | details | {"id": record_id}
        if len(content := packed(record)) > MAX_RECORD_BYTES:
            limit = f"{MAX_RECORD_BYTES >> 20} MiB"
            raise HeadwaterError("too-large", f"the record of a {self._noun} may hold {limit}")
        if record != before:
            self._folder.write(_name(record_id), content)
        return record

    def remove(self, record_id: str) -> None:
        discard(self._folder, _name(record_id))


def _name(record_id: str) -> str:
    return f"{path_name(record_id)}.json"
