"""Named sets of triples, kept in the parts in which they came. All of it blocks."""

import hashlib
from collections.abc import Iterator

from serve_app.errors import HeadwaterError
from serve_app.knowledge.kept.shelves import Shelf, discard, folder_of, names_in, packed, unpacked
from serve_app.knowledge.rdf.terms import Quad
from serve_app.storage import path_name
from serve_app.stored.folders import Folder

MAX_CORE_BYTES = 2**30


class Cores(Shelf):
    def __init__(self, library: str) -> None:
        super().__init__(f"{library}/cores", "knowledge core")
        self._library = library

    def add(self, core_id: str, quads: list[Quad]) -> None:
        """A part is named by its content, so one that comes twice is kept once."""
        size = self.put(core_id, {}).get("size", 0)
        if not quads:
            return
        content, parts = packed(quads), self._parts(core_id)
        name = f"{hashlib.sha256(content).hexdigest()[:32]}.json"
        try:
            parts.read(name)
        except FileNotFoundError:
            if size + len(content) > MAX_CORE_BYTES:
                message = f"a knowledge core may hold {MAX_CORE_BYTES >> 20:,} MiB of triples"
                raise HeadwaterError("too-large", message) from None
            parts.write(name, content)
            self.put(core_id, {"size": size + len(content)})

    def quads(self, core_id: str) -> Iterator[Quad]:
        if not self.get(core_id).get("size"):
            raise HeadwaterError("invalid-request", f"core {core_id!r:.300} has no triples")
        parts = self._parts(core_id)
        for name in names_in(parts):
            yield from unpacked(parts, name, list[Quad])

    def remove(self, record_id: str) -> None:
        parts = self._parts(record_id)
        for name in parts.names():
            discard(parts, name)
        super().remove(record_id)

    def _parts(self, core_id: str) -> Folder:
        return folder_of(f"{self._library}/core-parts/{path_name(core_id)}")
