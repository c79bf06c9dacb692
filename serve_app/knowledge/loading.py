"""Loads documents and triples through the backlog, so that none is lost once it is accepted."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.extraction import Extraction, Extractor
from serve_app.knowledge.formats import MEDIA_TYPES
from serve_app.knowledge.ingesting import Ingestion
from serve_app.knowledge.kept.backlog import Backlog
from serve_app.knowledge.kept.jobs import Job, Line
from serve_app.knowledge.rdf import merging
from serve_app.knowledge.rdf.tables import table_of
from serve_app.knowledge.rdf.terms import Quad
from serve_app.knowledge.readers.outline import LONGEST_HEADING, one_line
from serve_app.knowledge.reading import Room, characters_in, read_confined
from serve_app.knowledge.requests import LoadRequest
from serve_app.knowledge.rows import schema
from serve_app.knowledge.store import Store
from serve_app.knowledge.tasks import Report
from serve_app.knowledge.writing import Writer
from serve_app.quota.spending import Spend, expected_of_extraction
from serve_app.requests import Caller, IngestRequest

# A load that is indexed within this time is searchable when it is acknowledged.
PATIENCE_SECONDS = 20.0
_QUADS_PER_JOB = 20_000
_UNTITLED = "document"

logger = logging.getLogger(__name__)


class Loader:
    def __init__(
        self,
        data: str,
        store: Store,
        writer: Writer,
        extractor: Extractor,
        ingestion: Callable[[str, str, Report], Ingestion],
        room: Room,
    ) -> None:
        self._store = store
        self._writer = writer
        self._extractor = extractor
        self._ingestion = ingestion
        self._room = room
        self.backlog = Backlog(data, self._do)

    async def load(self, workspace: str, request: LoadRequest, spend: Spend) -> dict[str, object]:
        line = await self._line(Line(workspace, request.collection, "documents"))
        document = await _document(request)
        job = Job(line, [document], extract=[document.id] if request.graph == "llm" else [])
        if job.extract:
            spend(expected_of_extraction(characters_in([document])))
        searchable = await self.backlog.add(job, wait=PATIENCE_SECONDS)
        return {"searchable": searchable, "warnings": list(document.warnings)}

    async def add_triples(
        self, workspace: str, collection: str, quads: list[Quad], more: bool
    ) -> None:
        line = await self._line(Line(workspace, collection, "triples"))
        await self.backlog.add(Job(line, quads=quads), more)

    async def load_triples(self, workspace: str, collection: str, quads: Iterator[Quad]) -> bool:
        """Says whether they are searchable yet."""
        while some := await asyncio.to_thread(list[Quad], islice(quads, _QUADS_PER_JOB)):
            await self.add_triples(workspace, collection, some, more=True)
        last = Job(Line(workspace, collection, "triples"))
        return await self.backlog.add(last, wait=PATIENCE_SECONDS)

    async def _line(self, line: Line) -> Line:
        """Refuses now a collection that the job could not write to later."""
        await self._store.find(line.workspace, line.collection)
        return line

    async def _do(self, job: Job) -> None:
        workspace, name, kind = job.line
        if kind == "extraction":
            await self._extract(workspace, name, job.extract)
        elif job.documents:
            async with self._room.taking(characters_in(job.documents)):
                await self._ingestion(workspace, name, _unheard).run(job.documents)
            if job.extract:
                await self.backlog.add(
                    Job(Line(workspace, name, "extraction"), extract=job.extract)
                )
        elif job.quads:
            rows = await self._rows(workspace, name)
            documents = await asyncio.to_thread(
                lambda: merging.documents_after(rows, table_of(job.quads))
            )
            await self._ingestion(workspace, name, _unheard).run(documents)

    async def _rows(self, workspace: str, name: str) -> pa.Table:
        if collection := await self._store.find(workspace, name):
            return await collection.read(merging.COLUMNS)
        return schema(1).empty_table().select(merging.COLUMNS)

    async def _extract(self, workspace: str, name: str, ids: list[str]) -> None:
        caller = Caller(workspace=workspace)
        extraction = Extraction(self._store, self._writer, self._extractor, caller, name, _unheard)
        try:
            await extraction.run(ids)
        except HeadwaterError as error:  # trying again unasked would spend the user's tokens
            logger.warning("in %s/%s, %s", workspace, name, error)


async def _document(request: LoadRequest) -> Document:
    kind = request.details.get("kind", "").partition(";")[0].strip().lower()
    if kind not in MEDIA_TYPES:
        known = ", ".join(MEDIA_TYPES)
        message = f"cannot read a document of the kind {kind!r:.100}; the known ones are {known}"
        raise HeadwaterError("invalid-request", message)
    filename, content = _UNTITLED + MEDIA_TYPES[kind], request.content or b""
    file = IngestRequest(document_id=request.id, filename=filename, content=content)
    [document] = await read_confined(file)
    own = "" if document.title == _UNTITLED else document.title
    return replace(
        document, title=one_line(request.details.get("title", ""))[:LONGEST_HEADING] or own
    )


def _unheard(message: str) -> None:
    """Nobody follows the progress of the backlog."""
