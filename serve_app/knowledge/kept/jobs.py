"""The files of the backlog, one for each job. All of it blocks."""

import hashlib
import logging
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple
from uuid import uuid4

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.kept import shelves
from serve_app.knowledge.rdf.terms import Quad
from serve_app.storage import path_name
from serve_app.stored.folders import Folder

MOST_QUADS_AT_ONCE = 500_000

Kind = Literal["documents", "triples", "extraction"]
logger = logging.getLogger(__name__)


class Line(NamedTuple):
    """Jobs in one line are done in turn. Lines do not wait for each other."""

    workspace: str
    collection: str
    kind: Kind

    @property
    def name(self) -> str:
        return f"{self.kind}.{path_name(self.collection)}"


class _Addressed(msgspec.Struct, omit_defaults=True):
    line: Line


class Job(_Addressed):
    documents: list[Document] = []
    quads: list[Quad] = []
    # The ids of the documents that a model is to read once they are stored.
    extract: list[str] = []


def new_name(job: Job) -> str:
    """Names sort by age. That of a load says which document it is of."""
    subject = "".join(f"-{subject_of(document.id)}" for document in job.documents[:1])
    return f"{time.time_ns():020}-{uuid4().hex[:8]}{subject}.{job.line.name}.json"


def subject_of(document_id: str) -> str:
    return hashlib.sha256(document_id.encode(errors="surrogatepass")).hexdigest()[:32]


def subject_in(name: str) -> str:
    """Empty for a job that loads no document."""
    return "".join(name.partition(".")[0].split("-")[2:])


class JobFiles:
    def __init__(self, data: str) -> None:
        self._data = data

    def write(self, name: str, job: Job) -> None:
        self._folder(job.line).write(name, shelves.packed(job))

    def names(self, line: Line) -> list[str]:
        names = shelves.names_in(self._folder(line))
        return [name for name in names if name.endswith(f".{line.name}.json")]

    def read(self, line: Line, names: list[str]) -> Iterator[Job]:
        """Those that are still there."""
        folder = self._folder(line)
        for name in names:
            with suppress(FileNotFoundError):
                yield shelves.unpacked(folder, name, Job)

    def first(self, line: Line, names: list[str]) -> tuple[Job, list[str]]:
        """The first job, or as many jobs of triples as make one, and their names."""
        joined, taken = next(self.read(line, names[:1]), Job(line)), 1
        with suppress(HeadwaterError):  # a damaged one is to fail alone
            for name in names[1:] if line.kind == "triples" else ():
                if len(joined.quads) >= MOST_QUADS_AT_ONCE:
                    break
                for job in self.read(line, [name]):
                    joined.quads += job.quads
                taken += 1
        return joined, names[:taken]

    def loads_of(self, line: Line, document_ids: Iterable[str]) -> list[str]:
        names = self.names(line)
        subjects = set(map(subject_of, document_ids)) if names else set()
        return [name for name in names if subject_in(name) in subjects]

    def remove(self, line: Line, names: list[str]) -> None:
        folder = self._folder(line)
        for name in names:
            shelves.discard(folder, name)

    def finish(self, job: Job, names: list[str]) -> None:
        """Earlier loads of its document, which failed or lie with another process, go first."""
        ids = [document.id for document in job.documents]
        earlier = [name for name in self.loads_of(job.line, ids) if name < names[0]] if ids else []
        self.remove(job.line, earlier + names)

    def other_than(self, known: Container[str]) -> list[tuple[Line, str]]:
        """Of every workspace."""
        found = []
        for library in shelves.all_library_uris(self._data):
            folder = shelves.folder_of(f"{library}/backlog")
            for name in shelves.names_in(folder):
                try:
                    if name not in known:
                        found.append((shelves.unpacked(folder, name, _Addressed).line, name))
                except FileNotFoundError:
                    pass
                except HeadwaterError as error:
                    logger.warning("could not resume a load: %s", error)
        return found

    def turn_uri(self, line: Line) -> str:
        return f"{shelves.library_uri(self._data, line.workspace)}/turns/{line.name}"

    def _folder(self, line: Line) -> Folder:
        return shelves.folder_of(f"{shelves.library_uri(self._data, line.workspace)}/backlog")
