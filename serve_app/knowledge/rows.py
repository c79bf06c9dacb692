"""The rows of a collection's table, one for each passage. This is what format 1 stores."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.documents import Document, Passage, Statement
from serve_app.knowledge.embedding import Vectors

# What the keys of a table's metadata begin with.
RECORD = "headwater:"
_LABELS = [(part, pa.string()) for part in "spo"]
# Labels, the same terms in N-Triples notation, and the named graph or an empty text.
IMPORTED = pa.list_(pa.struct([*_LABELS, *((f"{part}_rdf", pa.string()) for part in "spog")]))
EXTRACTED = pa.list_(pa.struct([*_LABELS, ("o_is_entity", pa.bool_())]))
Extracted = list[dict[str, Any]]


def schema(dimensions: int) -> pa.Schema:
    # Without a primary key, two writers that add the same document would both succeed.
    primary = {"lance-schema:unenforced-primary-key": "true"}
    return pa.schema(
        [
            pa.field("key", pa.string(), nullable=False, metadata=primary),
            # Random, and new each time that the row is written. Compaction keeps it.
            ("revision", pa.int64()),
            ("document_id", pa.string()),
            ("fingerprint", pa.string()),
            ("title", pa.string()),
            ("position", pa.int32()),
            ("page", pa.int32()),
            ("heading", pa.string()),
            ("text", pa.string()),
            ("vector", pa.list_(pa.float32(), dimensions)),
            ("triples", IMPORTED),
            # Null until a model has read the passage.
            ("extracted", EXTRACTED),
        ]
    )


class Cut(NamedTuple):
    """A document as passages."""

    document: Document
    fingerprint: str
    passages: list[Passage]


def rows_of(
    cuts: Sequence[Cut], vectors: Vectors, extracted: Mapping[str, Extracted | None]
) -> pa.Table:
    """`vectors` has a row for each passage. `extracted` is what is known of a passage's text."""
    dimensions = vectors.shape[1]
    places = [(cut, position) for cut in cuts for position in range(len(cut.passages))]
    passages = [passage for cut in cuts for passage in cut.passages]
    texts = [passage.text for passage in passages]
    columns = {
        "key": [_key(cut.document.id, position) for cut, position in places],
        "revision": _revisions(len(places)),
        "document_id": [cut.document.id for cut, _ in places],
        "fingerprint": [cut.fingerprint for cut, _ in places],
        "title": [cut.document.title for cut, _ in places],
        "position": [position for _, position in places],
        "page": [passage.page for passage in passages],
        "heading": [passage.heading for passage in passages],
        "text": texts,
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimensions),
        "triples": [list(map(_imported, passage.triples)) for passage in passages],
        "extracted": [extracted.get(text) for text in texts],
    }
    return pa.table(columns, schema=schema(dimensions))


def with_extracted(rows: pa.Table, extracted: Mapping[str, Extracted]) -> pa.Table:
    """A new revision of those rows whose text is in `extracted`."""
    rows = rows.filter(pc.is_in(rows["text"], pa.array(extracted, pa.string())))
    changed = {
        "revision": _revisions(len(rows)),
        "extracted": [extracted[text] for text in rows["text"].to_pylist()],
    }
    return pa.table(
        dict(zip(rows.column_names, rows.columns, strict=True)) | changed, schema=rows.schema
    )


def _key(document_id: str, position: int) -> str:
    return f"{hashlib.sha256(document_id.encode()).hexdigest()[:32]}-{position}"


def _revisions(count: int) -> pa.Array:
    return pa.array(np.frombuffer(os.urandom(8 * count), np.int64))


def _imported(triple: Statement) -> tuple[Any, ...]:
    terms = (triple.s, triple.p, triple.o)
    return (*(term.label for term in terms), *(term.rdf for term in terms), triple.g)
