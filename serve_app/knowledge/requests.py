"""What the library is asked beyond ingesting, listing and deleting. Importing this is cheap.

Each answers with any number of `Result` events, and none of those is large.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, SkipValidation

from serve_app.knowledge.rdf.terms import Quad
from serve_app.limits import MAX_UPLOAD_BYTES
from serve_app.requests import LibraryTask, Name

Id = Annotated[str, Field(min_length=1, max_length=4096)]
Text = Annotated[str, Field(max_length=100_000)]
Quads = SkipValidation[list[Quad]]
# The library keeps these for its caller, and reads only a file's `kind` (media type) and `title`.
Details = dict[str, Any]


class EmbedRequest(LibraryTask):
    """Gives lists of vectors, made as for questions."""

    texts: list[Text] = Field(min_length=1, max_length=2048)


class NearestRequest(LibraryTask):
    """Gives lists of passages or of entities, best first. `text` stands in for a vector."""

    of: Literal["passages", "entities"]
    collection: Name = "default"
    vectors: list[list[FiniteFloat]] = Field([], max_length=100)
    text: Text = ""
    limit: int = Field(10, gt=0, le=1000)


class MatchRequest(LibraryTask):
    """Gives lists of quads. None matches any term, and a plain literal any with its text."""

    collection: Name = "default"
    s: str | None = None
    p: str | None = None
    o: list[str] | None = None
    g: str | None = None
    limit: int = Field(10_000, gt=0, le=2**62)


class AddTriplesRequest(LibraryTask):
    """Ends once they are stored. With `more`, indexing waits a little for the next ones."""

    collection: Name = "default"
    quads: Quads
    more: bool = False


class LoadRequest(LibraryTask):
    """Like an ingest, but it goes on after a restart. Without `content` it is of a kept file."""

    id: Id
    collection: Name = "default"
    graph: Literal["fast", "llm"] = "fast"
    content: bytes | None = Field(None, max_length=MAX_UPLOAD_BYTES)
    details: Details = {}


class RecordRequest(LibraryTask):
    """Gives records: the details and the `id`. `put` and `update` keep the details not given."""

    shelf: Literal["files", "uploads", "processing", "collections", "cores"]
    action: Literal["list", "get", "put", "update", "remove"]
    id: Id | None = None
    details: Details = {}

    @property
    def removes(self) -> bool:
        return self.action == "remove"


class KeepFileRequest(LibraryTask):
    id: Id
    details: Details = {}
    content: bytes = Field(min_length=1, max_length=MAX_UPLOAD_BYTES)


class ReadFileRequest(LibraryTask):
    """Gives the file's size, then pieces of it in base64, which join without decoding."""

    id: Id
    offset: int = Field(0, ge=0)
    length: int = Field(MAX_UPLOAD_BYTES, gt=0)


class BeginUploadRequest(LibraryTask):
    """Gives the upload's record."""

    id: Id
    details: Details = {}
    total_size: int = Field(gt=0, le=MAX_UPLOAD_BYTES)
    chunk_size: int = Field(3 * 2**20, gt=0)


class UploadChunkRequest(LibraryTask):
    upload_id: Id
    chunk_index: int = Field(ge=0)
    content: bytes


class FinishUploadRequest(LibraryTask):
    """Gives the kept file's record."""

    upload_id: Id


class AddToCoreRequest(LibraryTask):
    """A core is a named set of triples, which is in no collection until it is loaded."""

    id: Id
    quads: Quads


class LoadCoreRequest(LibraryTask):
    id: Id
    collection: Name = "default"
