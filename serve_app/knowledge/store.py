"""Finds a workspace's collections under `data`, and refuses those that it would misread."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple
from uuid import uuid4

import lancedb
from filelock import AsyncFileLock
from pyarrow import fs

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.knowledge.collection import Collection
from serve_app.knowledge.rows import RECORD, schema
from serve_app.knowledge.settings import way_back
from serve_app.storage import path_name, workspace_uri, workspaces_uri

FORMAT_VERSION = 1
_WAY_OUT = "ingest into another collection, or delete this one and ingest its files again"
_RIVAL_SECONDS = 2.0
_MEGABYTE = 2**20


class Place(NamedTuple):
    """Where a table lies. Either part may be a digest of the name that a user gave."""

    folder: str
    table: str


class Store:
    """Keeps no collection open, so each call sees all that any process has committed."""

    def __init__(self, config: Config) -> None:
        self._data = config.data
        self._embedding_model = config.embedding.identity
        self._caches = lancedb.Session(
            index_cache_size_bytes=16 * _MEGABYTE, metadata_cache_size_bytes=64 * _MEGABYTE
        )

    def place(self, workspace: str, name: str) -> Place:
        return Place(self._folder(workspace), path_name(name))

    async def find(self, workspace: str, name: str) -> Collection | None:
        """Raises if the collection has another format or embedding model."""
        collection = await self.open(self.place(workspace, name))
        return collection and self._checked(collection, name)

    async def find_or_create(self, workspace: str, name: str, dimensions: int) -> Collection:
        collection = await self.find(workspace, name)
        if not collection or await collection.is_empty():
            collection = await self._create(workspace, name, dimensions)
        if (stored := collection.dimensions) != dimensions:
            raise HeadwaterError(
                "invalid-request",
                f"collection {name!r} has vectors of {stored} numbers, and "
                f"{self._embedding_model} now gives {dimensions}; {_WAY_OUT}",
            )
        return collection

    async def open(self, place: Place) -> Collection | None:
        """Unchecked: only for listing, deleting and compacting, which suit every format."""
        database = await self._connect(place.folder)
        try:
            return await _collection(await database.open_table(place.table))
        except ValueError as error:
            if "was not found" in str(error):
                return None
            raise

    async def drop(self, place: Place) -> None:
        await asyncio.to_thread(_remove, place)

    async def places(self, workspace: str) -> list[Place]:
        return await asyncio.to_thread(_tables, self._folder(workspace))

    async def all_places(self) -> list[Place]:
        root = workspaces_uri(self._data)
        return await asyncio.to_thread(
            lambda: [p for name in _folders(root) for p in _tables(f"{root}/{name}/collections")]
        )

    async def _create(self, workspace: str, name: str, dimensions: int) -> Collection:
        record = {
            "format": str(FORMAT_VERSION),
            "embedding": self._embedding_model,
            "id": uuid4().hex,
            "collection": name,
        }
        recorded = schema(dimensions).with_metadata({RECORD + k: v for k, v in record.items()})
        place = self.place(workspace, name)
        database = await self._connect(place.folder)
        async with _apart_from_other_creators(place.folder):
            try:
                await database.create_table(place.table, schema=recorded)
            except (RuntimeError, ValueError):
                if not await self.open(place):
                    raise
        return self._checked(await _collection(await database.open_table(place.table)), name)

    def _checked(self, collection: Collection, name: str) -> Collection:
        version = collection.record.get("format", "unknown")
        model = collection.record.get("embedding", "unknown")
        if version != str(FORMAT_VERSION):
            raise HeadwaterError(
                "invalid-request",
                f"collection {name!r} has format {version}, and this Headwater reads format "
                f"{FORMAT_VERSION}; upgrade Headwater, {_WAY_OUT}",
            )
        if model != self._embedding_model:
            raise HeadwaterError(
                "invalid-request",
                f"collection {name!r} was embedded with {model}, not {self._embedding_model}; "
                f"{way_back(model, self._embedding_model)}, {_WAY_OUT}",
            )
        return collection

    def _folder(self, workspace: str) -> str:
        return f"{workspace_uri(self._data, workspace)}/collections"

    async def _connect(self, folder: str) -> lancedb.AsyncConnection:
        return await lancedb.connect_async(folder, session=self._caches)


@asynccontextmanager
async def _apart_from_other_creators(folder: str) -> AsyncIterator[None]:
    """Of two that create a table at once, LanceDB lets the slower overwrite the quicker's rows."""
    if "://" in folder:
        yield
        # An object store has no locks, so no row is written until any rival has finished.
        await asyncio.sleep(_RIVAL_SECONDS)
    else:
        async with AsyncFileLock(f"{folder}/.lock"):
            yield


async def _collection(table: lancedb.AsyncTable) -> Collection:
    return Collection(table, await table.schema(), await table.version())


def _remove(place: Place) -> None:
    """LanceDB deletes files in any order, so a kill would leave a table with rows missing.

    Here the versions go first. Their names count down, so the latest goes last, and the table too.
    """
    files, folder = fs.FileSystem.from_uri(place.folder)
    table = f"{folder}/{place.table}.lance"
    versions = files.get_file_info(fs.FileSelector(f"{table}/_versions", allow_not_found=True))
    for name in sorted((file.path for file in versions), reverse=True):
        with suppress(FileNotFoundError):
            files.delete_file(name)
    with suppress(FileNotFoundError):
        files.delete_dir(table)


def _tables(folder: str) -> list[Place]:
    names = (name for name in _folders(folder) if name.endswith(".lance"))
    return [Place(folder, name.removesuffix(".lance")) for name in names]


def _folders(uri: str) -> list[str]:
    files, path = fs.FileSystem.from_uri(uri)
    listing = files.get_file_info(fs.FileSelector(path, allow_not_found=True))
    return [entry.base_name for entry in listing if entry.type == fs.FileType.Directory]
