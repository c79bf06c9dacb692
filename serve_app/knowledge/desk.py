"""Answers the library's further tasks, which `requests` describes."""

import asyncio
import base64
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.knowledge import requests
from serve_app.knowledge.embedding import Embedder
from serve_app.knowledge.kept.records import Records, Shelves
from serve_app.knowledge.loading import Loader
from serve_app.knowledge.querying import Queries
from serve_app.knowledge.rdf.tables import quads_in
from serve_app.quota.spending import Spend
from serve_app.requests import LibraryTask

_TEXTS_PER_RESULT = 32
_QUADS_PER_STEP = 1000
_RESULT_BYTES = 3 * 2**16  # base64 needs no padding for a multiple of three

T = TypeVar("T")


class Desk:
    def __init__(
        self, embedder: Embedder, records: Records, loader: Loader, queries: Queries
    ) -> None:
        self._embedder = embedder
        self._records = records
        self._loader = loader
        self._queries = queries

    async def results(
        self, task: LibraryTask, workspace: str, spend: Spend
    ) -> AsyncGenerator[Any, None]:
        match task:
            case requests.EmbedRequest(texts=texts):
                for start in range(0, len(texts), _TEXTS_PER_RESULT):
                    some = texts[start : start + _TEXTS_PER_RESULT]
                    yield (await self._embedder.embed_queries(some)).tolist()
            case requests.NearestRequest():
                for found in _in_lists(await self._queries.nearest(workspace, task)):
                    yield found
            case requests.MatchRequest():
                table = await self._queries.match(workspace, task)
                for start in range(0, len(table), _QUADS_PER_STEP):
                    for quads in _in_lists(quads_in(table.slice(start, _QUADS_PER_STEP))):
                        yield quads
                    await asyncio.sleep(0)
            case requests.AddTriplesRequest():
                await self._loader.add_triples(workspace, task.collection, task.quads, task.more)
            case requests.LoadRequest():
                load = await self._records.use(workspace, lambda s: _with_content(s, task))
                yield await self._loader.load(workspace, load, spend)
            case requests.LoadCoreRequest():
                cores = await self._records.use(workspace, lambda shelves: shelves.cores)
                loading = self._loader.load_triples(
                    workspace, task.collection, cores.quads(task.id)
                )
                yield {"searchable": await loading}
            case _:
                for result in await self._records.use(workspace, lambda s: list(_kept(s, task))):
                    yield result


def _with_content(shelves: Shelves, load: requests.LoadRequest) -> requests.LoadRequest:
    if load.content is not None:
        return load
    kept = {"content": shelves.files.content(load.id), "details": shelves.files.get(load.id)}
    return load.model_copy(update=kept)


def _kept(shelves: Shelves, task: LibraryTask) -> Iterator[Any]:
    match task:
        case requests.RecordRequest():
            yield from shelves.serve(task)
        case requests.KeepFileRequest():
            yield shelves.files.keep(task.id, task.details, task.content)
        case requests.ReadFileRequest():
            content = memoryview(shelves.files.content(task.id))
            yield len(content)
            asked = content[task.offset : task.offset + task.length]
            for start in range(0, len(asked), _RESULT_BYTES):
                yield base64.b64encode(asked[start : start + _RESULT_BYTES]).decode()
        case requests.BeginUploadRequest():
            yield shelves.uploads.begin(task)
        case requests.UploadChunkRequest():
            shelves.uploads.add(task)
        case requests.FinishUploadRequest():
            yield shelves.uploads.finish(task.upload_id, shelves.files)
        case requests.AddToCoreRequest():
            shelves.cores.add(task.id, task.quads)
        case _:
            raise HeadwaterError("invalid-request", "the library has no such task")


def _in_lists(items: Iterable[T]) -> Iterator[list[T]]:
    some: list[T] = []
    size = 0
    for item in items:
        length = len(msgspec.json.encode(item))
        if some and size + length > _RESULT_BYTES:
            yield some
            some, size = [], 0
        some.append(item)
        size += length
    if some:
        yield some
