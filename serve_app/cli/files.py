"""Finds the files that `ingest` sends."""

import os
from collections.abc import Iterable
from pathlib import Path

from serve_app.knowledge.formats import ENDINGS

# Word keeps a "~$" file beside each document that is open, and hides it.
_HIDDEN = (".", "~$")


class Selection:
    """The files under some paths, each once, by document id."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.files: dict[str, Path] = {}
        self.other_formats = 0
        self.linked_folders: list[Path] = []
        self.errors: list[OSError] = []
        for path in paths:
            # Unlike Path, this takes an empty argument for a missing file and not for ".".
            if os.path.isdir(path):  # noqa: PTH112
                self._walk(path)
            elif path:
                self._add(Path(path))
            else:
                self.errors.append(FileNotFoundError(0, "an empty path names no file", "''"))

    def _walk(self, top: str) -> None:
        for folder, folders, names in os.walk(top, onerror=self.errors.append):
            folders[:] = _visible(folders)
            self.linked_folders += filter(Path.is_symlink, (Path(folder, name) for name in folders))
            for name in _visible(names):
                path = Path(folder, name)
                if path.suffix.lower() in ENDINGS and not is_special(path):
                    self._add(path)
                else:
                    self.other_formats += 1

    def _add(self, path: Path) -> None:
        self.files.setdefault(id_of(path), path)


def id_of(path: Path | str) -> str:
    return as_text(os.path.realpath(path))


def as_text(name: str) -> str:
    """A name from an old disk or archive may have bytes that are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(_HIDDEN))


def is_special(path: Path) -> bool:
    """Reading a pipe or a device could wait for ever. A broken link is left to fail by name."""
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113
