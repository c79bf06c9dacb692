"""The library service: ingests, lists and deletes documents, and hands the rest to its desk."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import pyarrow as pa

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Result
from serve_app.knowledge.collection import Collection
from serve_app.knowledge.desk import Desk
from serve_app.knowledge.embedding import Embedder, open_embedder
from serve_app.knowledge.extraction import Extraction, Extractor
from serve_app.knowledge.ingesting import Ingestion
from serve_app.knowledge.kept.records import Records
from serve_app.knowledge.loading import Loader
from serve_app.knowledge.lookups import Lookups
from serve_app.knowledge.querying import Queries
from serve_app.knowledge.reading import Room, read_confined
from serve_app.knowledge.store import Place, Store
from serve_app.knowledge.tasks import Report, with_progress
from serve_app.knowledge.writing import Writer
from serve_app.quota.spending import Spend, with_spending
from serve_app.requests import (
    Caller,
    DeleteRequest,
    IngestRequest,
    LibraryRequest,
    LibraryTask,
    ListRequest,
    PromptRequest,
)
from serve_app.service import Service, Stream
from serve_app.stored.full_disk import naming_a_full_disk

logger = logging.getLogger(__name__)


class Library:
    def __init__(
        self, data: str, store: Store, writer: Writer, embedder: Embedder, extractor: Extractor
    ) -> None:
        self._store = store
        self._writer = writer
        self._extractor = extractor
        self._ingestion = partial(Ingestion, store, Lookups(store), writer, embedder)
        self._records = Records(data)
        self._room = Room()
        loader = Loader(data, store, writer, extractor, self._ingestion, self._room)
        self._backlog = loader.backlog
        queries = Queries(store, embedder, loader.backlog.files, self._records)
        self._desk = Desk(embedder, self._records, loader, queries)

    async def aclose(self) -> None:
        await self._backlog.aclose()
        await self._records.aclose()

    def serve(self, request: LibraryRequest, caller: Caller) -> Stream:
        return with_spending(partial(self._serve, request, caller))

    async def _serve(self, request: LibraryRequest, caller: Caller, spend: Spend) -> Stream:
        with naming_a_full_disk():
            if isinstance(request, LibraryTask):
                async with aclosing(self._desk.results(request, caller.workspace, spend)) as values:
                    async for value in values:
                        yield Result(value)
            else:
                job = partial(self._do, request, caller, spend)
                async with aclosing(with_progress(job)) as events:
                    async for event in events:
                        yield event
        yield Done()

    async def _do(
        self, request: LibraryRequest, caller: Caller, spend: Spend, report: Report
    ) -> dict[str, Any]:
        workspace = caller.workspace
        match request:
            case IngestRequest():
                return {"documents": await self._ingest(request, caller, spend, report)}
            case ListRequest(collection=str(name)):
                rows = await (await self._open(workspace, name)).read(["document_id", "title"])
                return {"documents": await asyncio.to_thread(_documents, rows)}
            case DeleteRequest(document_id=str(document_id)):
                await self._delete_document(workspace, request.collection, document_id)
                return {"deleted": 1}
            case DeleteRequest():
                return {"deleted": await self._delete_collection(workspace, request.collection)}
        return {"collections": await self._collections(workspace)}

    async def _ingest(
        self, request: IngestRequest, caller: Caller, spend: Spend, report: Report
    ) -> list[Any]:
        store, writer, name = self._store, self._writer, request.collection
        ingestion = self._ingestion(caller.workspace, name, report)
        documents = await read_confined(request)
        async with (  # in the backlog's order, or each could wait for the other
            self._backlog.superseding(caller.workspace, name, [each.id for each in documents]),
            self._room.holding(documents, request, report),
        ):
            outcomes = await ingestion.run(documents)
        if request.graph == "llm":
            extraction = Extraction(store, writer, self._extractor, caller, name, report, spend)
            await extraction.run([outcome["document_id"] for outcome in outcomes])
        return outcomes

    async def _collections(self, workspace: str) -> list[dict[str, Any]]:
        listed = [await self._summary(place) for place in await self._store.places(workspace)]
        return sorted(filter(None, listed), key=itemgetter("name"))

    async def _summary(self, place: Place) -> dict[str, Any] | None:
        """A table that cannot be read counts as empty, so that it can be seen and deleted."""
        try:
            if not (collection := await self._store.open(place)):
                return None
            return {
                "name": collection.record.get("collection", place.table),
                "documents": await collection.count_documents(),
                "passages": await collection.count_passages(),
            }
        except (OSError, RuntimeError, ValueError) as error:
            logger.warning("could not read %s/%s: %s", *place, error)
            return {"name": place.table, "documents": 0, "passages": 0}

    async def _delete_document(self, workspace: str, name: str, document_id: str) -> None:
        async with self._backlog.superseding(workspace, name, [document_id]) as was_queued:
            place = self._store.place(workspace, name)
            was_stored = await self._writer.delete_document(place, document_id)
        if not (was_stored or was_queued):
            await self._open(workspace, name)
            raise HeadwaterError(
                "not-found", f"collection {name!r} has no document {document_id!r}"
            )

    async def _delete_collection(self, workspace: str, name: str) -> int:
        place = self._store.place(workspace, name)
        had_jobs = await self._backlog.drop(workspace, name)
        had_record = await self._records.use(workspace, lambda kept: kept.forget_collection(name))
        if not (had_jobs or had_record or place in await self._store.places(workspace)):
            raise _unknown(name)
        summary = await self._summary(place)
        await self._writer.delete_collection(place)
        return summary["documents"] if summary else 0

    async def _open(self, workspace: str, name: str) -> Collection:
        if collection := await self._store.open(self._store.place(workspace, name)):
            return collection
        raise _unknown(name)


def _unknown(name: str) -> HeadwaterError:
    return HeadwaterError("not-found", f"there is no collection {name!r}")


def _documents(rows: pa.Table) -> list[dict[str, Any]]:
    counted = rows.group_by(["document_id", "title"]).aggregate([([], "count_all")])
    return list(
        counted.rename_columns({"count_all": "passages"}).sort_by("document_id").to_pylist()
    )


@asynccontextmanager
async def open_service(
    config: Config, prompt: Service[PromptRequest]
) -> AsyncIterator[Service[LibraryRequest]]:
    store = Store(config)
    async with open_embedder(config.embedding) as embedder, aclosing(Writer(store)) as writer:
        library = Library(config.data, store, writer, embedder, Extractor(config, prompt))
        async with aclosing(library):
            yield library.serve
