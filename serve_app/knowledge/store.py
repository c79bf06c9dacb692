"""Finds a workspace's collections under `data`, and refuses those that it would misread."""

from uuid import uuid4

import lancedb

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.knowledge.collection import Collection, Edition
from serve_app.knowledge.rows import schema
from serve_app.storage import path_name, workspace_uri

FORMAT_VERSION = 1
_MEGABYTE = 2**20


class Store:
    """Keeps no collection open, so each call sees all that any process has committed."""

    def __init__(self, config: Config, dimensions: int = 0) -> None:
        self._data = config.data
        self._embedding_model = config.embedding.id
        self._dimensions = dimensions
        self._caches = lancedb.Session(
            index_cache_size_bytes=512 * _MEGABYTE, metadata_cache_size_bytes=64 * _MEGABYTE
        )

    def uri(self, workspace: str, name: str) -> str:
        return f"{self._folder(workspace)}/{path_name(name)}.lance"

    async def find(self, workspace: str, name: str) -> Collection | None:
        database = await self._connect(workspace)
        try:
            table = await database.open_table(path_name(name))
        except ValueError as error:
            if "was not found" in str(error):
                return None
            raise
        return await self._checked(table, workspace, name)

    async def find_or_create(self, workspace: str, name: str) -> Collection:
        collection = await self.find(workspace, name) or await self._create(workspace, name)
        await collection.add_missing_indexes()
        return collection

    async def _create(self, workspace: str, name: str) -> Collection:
        record = {
            "headwater:format": str(FORMAT_VERSION),
            "headwater:embedding": self._embedding_model,
            "headwater:id": uuid4().hex,
            # The table's own name may be a digest.
            "headwater:collection": name,
        }
        database = await self._connect(workspace)
        table = await database.create_table(
            path_name(name), schema=schema(self._dimensions).with_metadata(record), exist_ok=True
        )
        return await self._checked(table, workspace, name)

    async def _checked(self, table: lancedb.AsyncTable, workspace: str, name: str) -> Collection:
        record = (await table.schema()).metadata or {}
        version = record.get(b"headwater:format", b"unknown").decode()
        model = record.get(b"headwater:embedding", b"unknown").decode()
        if version != str(FORMAT_VERSION):
            raise HeadwaterError(
                "invalid-request",
                f"collection {name!r} has format {version}, and this Headwater reads format "
                f"{FORMAT_VERSION}; upgrade Headwater, or ingest into another collection",
            )
        if model != self._embedding_model:
            raise HeadwaterError(
                "invalid-request",
                f"collection {name!r} was embedded with {model}, not {self._embedding_model}; "
                f"set embedding.id to {model}, or ingest into another collection",
            )
        edition = Edition(record[b"headwater:id"].decode(), await table.version())
        return Collection(table, self.uri(workspace, name), edition)

    def _folder(self, workspace: str) -> str:
        return f"{workspace_uri(self._data, workspace)}/collections"

    async def _connect(self, workspace: str) -> lancedb.AsyncConnection:
        return await lancedb.connect_async(self._folder(workspace), session=self._caches)
