"""Each workspace's templates, held in memory and kept in step with their files."""

import asyncio
import logging
import time
from pathlib import Path
from typing import NamedTuple

from pyarrow import fs

from serve_app.errors import HeadwaterError
from serve_app.prompt.template import MAX_FILE_BYTES, Template, broken
from serve_app.storage import workspace_uri

SUFFIX = ".jinja"
POLL_SECONDS = 1.0
IDLE_SECONDS = 600.0
# S3 and some disks keep coarse times, so a file this young may change and keep its time.
_SETTLE_SECONDS = 3.0

logger = logging.getLogger(__name__)


class _Entry(NamedTuple):
    template: Template | HeadwaterError
    version: tuple[int, int] | None  # None: read it again


class _Folder:
    """The templates in one folder. Only listed files are opened, so an id is never a path."""

    def __init__(self, uri: str) -> None:
        self._files, self._path = fs.FileSystem.from_uri(uri)
        self.entries: dict[str, _Entry] = {}
        self.refresh()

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
                template = Template(file.base_name, stream.read(MAX_FILE_BYTES + 1))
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


class Catalog:
    """A workspace's first request reads its folder. A watcher does so from then on, until idle."""

    def __init__(self, data: str) -> None:
        self._data = data
        self._built_in = _Folder(str(Path(__file__).parent / "templates"))
        self._folders: dict[str, _Folder] = {}
        self._last_used: dict[str, float] = {}
        self._opening: dict[str, asyncio.Task[_Folder]] = {}
        self._watchers: set[asyncio.Task[None]] = set()

    async def find(self, workspace: str, template_id: str) -> Template:
        folder = self._folders.get(workspace) or await self.load(workspace)
        self._last_used[workspace] = time.monotonic()
        entry = folder.entries.get(template_id) or self._built_in.entries.get(template_id)
        if entry is None:
            known = ", ".join(sorted(folder.entries | self._built_in.entries))
            message = f"unknown template {template_id!r}; this server has {known:.1000}"
            raise HeadwaterError("not-found", message)
        if isinstance(entry.template, HeadwaterError):
            raise HeadwaterError.of(entry.template.event)  # a shared one would gather tracebacks
        return entry.template

    async def load(self, workspace: str) -> _Folder:
        if workspace not in self._opening:
            self._opening[workspace] = asyncio.create_task(self._open(workspace))
        return await asyncio.shield(self._opening[workspace])

    async def close(self) -> None:
        tasks = [*self._opening.values(), *self._watchers]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _open(self, workspace: str) -> _Folder:
        uri = f"{workspace_uri(self._data, workspace)}/templates"
        try:
            folder = self._folders[workspace] = await asyncio.to_thread(_Folder, uri)
        except (OSError, ValueError) as error:
            # The built-ins are no stand-in: the folder may hold their replacements.
            logger.error("cannot list the templates of workspace %r: %s", workspace, error)
            message = "the templates folder cannot be read; the server's log says why"
            raise HeadwaterError("unavailable", message, retryable=True) from error
        finally:
            del self._opening[workspace]
        self._last_used[workspace] = time.monotonic()
        watcher = asyncio.create_task(self._watch(workspace, folder))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        return folder

    async def _watch(self, workspace: str, folder: _Folder) -> None:
        """If the folder cannot be listed it is forgotten, and the next request tries again."""
        try:
            while time.monotonic() - self._last_used[workspace] < IDLE_SECONDS:
                await asyncio.sleep(POLL_SECONDS)
                await asyncio.to_thread(folder.refresh)
        except OSError as error:
            logger.warning("lost the templates of workspace %r: %s", workspace, error)
        finally:
            del self._folders[workspace], self._last_used[workspace]
