"""A folder of small files, on a disk or in an object store. A file appears whole or not at all."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from uuid import uuid4

if TYPE_CHECKING:
    from pyarrow import fs

# A draft this old is that of a writer that was killed.
DRAFT_SECONDS = 3600


class Folder(Protocol):
    def names(self) -> list[str]: ...
    def read(self, name: str) -> bytes: ...
    def write(self, name: str, content: bytes) -> None: ...
    def remove(self, name: str) -> None: ...


def folder_at(uri: str) -> Folder:
    if "://" not in uri:
        return _OnDisk(Path(uri))
    from pyarrow import fs  # slow to import, and a gateway has no other use for it

    files, path = fs.FileSystem.from_uri(uri)
    return _OnDisk(Path(path)) if files.type_name == "local" else _InBucket(files, path)


class _OnDisk:
    """Its files may hold secrets, so they are for their owner alone."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self) -> list[str]:
        try:
            names = [file.name for file in self._path.iterdir()]
        except FileNotFoundError:
            return []
        for draft in (self._path / name for name in names if _is_draft(name)):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > DRAFT_SECONDS:
                    draft.unlink()
        return [name for name in names if not _is_draft(name)]

    def read(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        new = [folder for folder in (self._path, *self._path.parents) if not folder.exists()]
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        draft = self._path / f".{uuid4().hex}.draft"
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(self._path / name)
        finally:
            draft.unlink(missing_ok=True)
        for folder in (self._path, *(made.parent for made in new)):
            _sync(folder)

    def remove(self, name: str) -> None:
        (self._path / name).unlink()


def _is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(".draft")


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _InBucket:
    def __init__(self, files: "fs.FileSystem", path: str) -> None:
        self._files, self._path = files, path

    def names(self) -> list[str]:
        from pyarrow import fs

        listing = self._files.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        return [file.base_name for file in listing]

    def read(self, name: str) -> bytes:
        with self._files.open_input_stream(f"{self._path}/{name}") as stream:
            return bytes(stream.read())

    def write(self, name: str, content: bytes) -> None:
        with self._files.open_output_stream(f"{self._path}/{name}") as stream:
            stream.write(content)

    def remove(self, name: str) -> None:
        self._files.delete_file(f"{self._path}/{name}")
