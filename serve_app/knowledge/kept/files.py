"""Files as they were sent, and uploads that come in chunks. All of it blocks."""

import hashlib
import math
import time
from collections.abc import Iterator
from uuid import uuid4

from serve_app.errors import HeadwaterError
from serve_app.knowledge.kept.shelves import Record, Shelf, discard, folder_of, names_in
from serve_app.knowledge.requests import BeginUploadRequest, UploadChunkRequest
from serve_app.storage import path_name

UPLOAD_SECONDS = 24 * 3600
MAX_CHUNKS = 10_000


class Files(Shelf):
    """A record has `size` once its content is there."""

    def __init__(self, library: str) -> None:
        super().__init__(f"{library}/files", "document in the library with the id")
        self._contents = folder_of(f"{library}/contents")

    def keep(self, file_id: str, details: Record, content: bytes) -> Record:
        digest = hashlib.sha256(content).hexdigest()
        if (kept := (self.find(file_id) or {}).get("sha256")) not in (None, digest):
            advice = "remove it first, or use another id"
            raise HeadwaterError(
                "invalid-request", f"the library has another document {file_id!r:.300}; {advice}"
            )
        self.put(file_id, details)  # first, so that no content is left without a record
        if not kept:
            self._contents.write(path_name(file_id), content)
        return self.put(file_id, {"size": len(content), "sha256": digest})

    def content(self, file_id: str) -> bytes:
        if "size" not in self.get(file_id):
            raise HeadwaterError("not-found", f"the content of {file_id!r:.300} never arrived")
        return self._contents.read(path_name(file_id))

    def remove(self, record_id: str) -> None:
        super().remove(record_id)
        discard(self._contents, path_name(record_id))


class Uploads(Shelf):
    def __init__(self, library: str) -> None:
        super().__init__(f"{library}/uploads", "upload")
        self._chunks = folder_of(f"{library}/chunks")

    def begin(self, request: BeginUploadRequest) -> Record:
        chunk_size = max(request.chunk_size, math.ceil(request.total_size / MAX_CHUNKS))
        upload = {
            "file_id": request.id,
            "details": request.details,
            "total_size": request.total_size,
            "chunk_size": chunk_size,
            "total_chunks": math.ceil(request.total_size / chunk_size),
            "began": int(time.time()),
        }
        return self.put(uuid4().hex, upload)

    def add(self, chunk: UploadChunkRequest) -> None:
        upload, index = super().get(chunk.upload_id), chunk.chunk_index
        if index >= (count := upload["total_chunks"]):
            raise HeadwaterError("invalid-request", f"the upload has chunks 0 to {count - 1}")
        size = min(upload["chunk_size"], upload["total_size"] - index * upload["chunk_size"])
        if len(chunk.content) != size:
            message = f"chunk {index} must have {size:,} bytes, not {len(chunk.content):,}"
            raise HeadwaterError("invalid-request", message)
        self._chunks.write(f"{upload['id']}-{index}", chunk.content)

    def finish(self, upload_id: str, files: Files) -> Record:
        upload = self.get(upload_id)
        if missing := upload["missing"]:
            message = f"{len(missing):,} of the chunks have not come; the first is {missing[0]}"
            raise HeadwaterError("invalid-request", message)
        chunks = (self._chunks.read(f"{upload_id}-{n}") for n in range(upload["total_chunks"]))
        record = files.keep(upload["file_id"], upload["details"], b"".join(chunks))
        self.remove(upload_id)
        return record

    def get(self, record_id: str) -> Record:
        return self._with_missing(super().get(record_id))

    def records(self) -> Iterator[Record]:
        return map(self._with_missing, super().records())

    def remove(self, record_id: str) -> None:
        for name in names_in(self._chunks):
            if name.startswith(f"{record_id}-"):
                discard(self._chunks, name)
        super().remove(record_id)

    def remove_abandoned(self) -> None:
        for upload in super().records():
            if time.time() - upload["began"] > UPLOAD_SECONDS:
                self.remove(upload["id"])

    def _with_missing(self, upload: Record) -> Record:
        present = set(self._chunks.names())
        numbers = range(upload["total_chunks"])
        return upload | {"missing": [n for n in numbers if f"{upload['id']}-{n}" not in present]}
