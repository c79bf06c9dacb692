"""Each workspace's templates, held in memory and kept in step with their files.

One that was set while the server runs comes first, then the workspace's file, then the built-in.
"""

import time
from pathlib import Path
from typing import NamedTuple, TypeVar

from pyarrow import fs

from serve_app.errors import HeadwaterError
from serve_app.prompt.parts import Part, broken
from serve_app.prompt.stored import PROMPT, StoredTemplates
from serve_app.prompt.template import MAX_FILE_BYTES, Template, read_file
from serve_app.storage import workspace_uri
from serve_app.stored.store import Snapshot, read_snapshot
from serve_app.stored.watching import Watched

SUFFIX = ".jinja"
# TrustGraph renamed this one.
_OTHER_NAME = {"kg-prompt": "kg-synthesis", "kg-synthesis": "kg-prompt"}
# S3 and some disks keep coarse times, so a file this young may change and keep its time.
_SETTLE_SECONDS = 3.0

T = TypeVar("T")


class _Entry(NamedTuple):
    template: Template | HeadwaterError
    version: tuple[int, int] | None  # None: read it again


class _Folder:
    """The templates in one folder. Only listed files are opened, so an id is never a path."""

    def __init__(self, uri: str) -> None:
        self._files, self._path = fs.FileSystem.from_uri(uri)
        self.entries: dict[str, _Entry] = {}

    @property
    def templates(self) -> dict[str, Template | HeadwaterError]:
        return {template_id: entry.template for template_id, entry in self.entries.items()}

    def refresh(self) -> None:
        listing = self._files.get_file_info(fs.FileSelector(self._path, allow_not_found=True))
        self.entries = {
            template_id: self._entry(template_id, file)
            for file in listing
            if (template_id := _id_of(file))
        }

    def _entry(self, template_id: str, file: fs.FileInfo) -> _Entry:
        version = (file.mtime_ns, file.size)
        if (known := self.entries.get(template_id)) and known.version == version:
            return known
        settled = abs(time.time() - file.mtime_ns / 1e9) > _SETTLE_SECONDS
        try:
            with self._files.open_input_stream(file.path) as stream:
                template = read_file(file.base_name, stream.read(MAX_FILE_BYTES + 1))
        except OSError:
            return _Entry(broken(file.base_name, "it cannot be read; check its permissions"), None)
        except HeadwaterError as error:
            return _Entry(error, version if settled else None)
        except Exception as error:  # whatever a file does to a parser, it fails only its own id
            return _Entry(broken(file.base_name, f"{error!s:.200}"), None)
        return _Entry(template, version if settled else None)


def _id_of(file: fs.FileInfo) -> str | None:
    try:
        name: str = file.base_name
    except UnicodeDecodeError:  # no request could name it
        return None
    is_template = file.is_file and name.lower().endswith(SUFFIX) and not name.startswith(".")
    return name[: -len(SUFFIX)] if is_template else None


class _Workspace(NamedTuple):
    folder: _Folder
    snapshot: Snapshot
    stored: StoredTemplates
    templates: dict[str, Template | HeadwaterError]


class Catalog(Watched[_Workspace]):
    def __init__(self, data: str) -> None:
        super().__init__("templates folder", self._read_workspace)
        self._data = data
        self._built_in = _Folder(str(Path(__file__).parent / "templates"))
        self._built_in.refresh()

    async def find(self, workspace: str, template_id: str) -> tuple[Template, Part | None]:
        """The template, and the workspace's own system text."""
        held = await self.get(workspace)
        if template_id not in held.templates:
            held = await self.fresh(workspace)  # it may have been set a moment ago
        if template_id not in held.templates:
            known = ", ".join(sorted(held.templates.keys() - {"kg-synthesis"}))
            message = f"unknown template {template_id!r}; this server has {known:.1000}"
            raise HeadwaterError("not-found", message)
        return _sound(held.templates[template_id]), _sound(held.stored.system)

    def _read_workspace(self, workspace: str, before: _Workspace | None) -> _Workspace:
        uri = f"{workspace_uri(self._data, workspace)}/templates"
        folder = before.folder if before else _Folder(uri)
        folder.refresh()
        snapshot = read_snapshot(self._data, workspace, before.snapshot if before else None)
        stored = StoredTemplates(snapshot.of(PROMPT), before.stored if before else None)
        templates: dict[str, Template | HeadwaterError] = {}
        for layer in (self._built_in.templates, folder.templates, stored.templates):
            templates |= {new: layer[old] for old, new in _OTHER_NAME.items() if old in layer}
            templates |= layer
        return _Workspace(folder, snapshot, stored, templates)


def _sound(entry: T | HeadwaterError) -> T:
    if isinstance(entry, HeadwaterError):
        raise HeadwaterError.of(entry.event)  # a shared one would gather tracebacks
    return entry
