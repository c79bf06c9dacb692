"""The rows of a collection's table, one for each passage. This is what format 1 stores."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from serve_app.knowledge.documents import Document, Passage, Statement
from serve_app.knowledge.embedding import Vectors

_LABELS = [(part, pa.string()) for part in "spo"]
# Labels, and the same terms in N-Triples notation.
IMPORTED = pa.list_(pa.struct([*_LABELS, *((f"{part}_rdf", pa.string()) for part in "spo")]))
EXTRACTED = pa.list_(pa.struct([*_LABELS, ("o_is_entity", pa.bool_())]))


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


def rows_of(document: Document, passages: Sequence[Passage], vectors: Vectors) -> pa.Table:
    count, dimensions = vectors.shape
    prefix = hashlib.sha256(document.id.encode()).hexdigest()[:32]
    columns = {
        "key": [f"{prefix}-{position}" for position in range(count)],
        "revision": np.frombuffer(os.urandom(8 * count), np.int64),
        "document_id": pa.repeat(document.id, count),
        "fingerprint": pa.repeat(document.fingerprint(), count),
        "title": pa.repeat(document.title, count),
        "position": np.arange(count),
        "page": [passage.page for passage in passages],
        "heading": [passage.heading for passage in passages],
        "text": [passage.text for passage in passages],
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), dimensions),
        "triples": [list(map(_imported, passage.triples)) for passage in passages],
        "extracted": [None] * count,
    }
    return pa.table(columns, schema=schema(dimensions))


def _imported(triple: Statement) -> tuple[Any, ...]:
    terms = (triple.s, triple.p, triple.o)
    return (*(term.label for term in terms), *(term.rdf for term in terms))
