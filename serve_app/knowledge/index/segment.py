"""An index of some passages. It never changes, so searches need no lock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.graph.entities import entities_of
from serve_app.knowledge.index.arrays import Ints, Mask
from serve_app.knowledge.index.postings import Entries, Postings
from serve_app.knowledge.index.vectors import VectorTable
from serve_app.knowledge.index.words import words_of

# A passage's keywords, the entities that it mentions, and those that it is about.
Field = Literal["terms", "mentions", "about"]


@dataclass(frozen=True)
class Segment:
    passages: pa.Table
    vectors: VectorTable
    postings: dict[Field, Postings]
    lengths: Ints
    alive: Mask

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """Indexes rows of the store."""
        words = words_of(rows["text"].to_pylist())
        keys, owners = words.terms()
        mentions, about = entities_of(rows, words)
        postings: dict[Field, Postings] = {
            "terms": Postings.of(Entries(keys, owners, np.ones(len(keys))), np.add),
            "mentions": Postings.of(mentions),
            "about": Postings.of(about),
        }
        vectors = rows["vector"].combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
        return cls(
            # A copy, since a slice would keep all of the store's reply in memory.
            rows.drop_columns("vector").take(np.arange(len(rows))),
            VectorTable.of(vectors),
            postings,
            np.bincount(owners, minlength=len(rows)),
            np.ones(len(rows), bool),
        )

    @classmethod
    def merged(cls, parts: Sequence["Segment"]) -> Self:
        """The living passages of all these. No text is read again."""
        kept = [part.alive for part in parts]
        alive = np.concatenate(kept)
        numbers = np.where(alive, np.cumsum(alive, dtype=np.int32) - 1, -1)
        new_rows = np.split(numbers, np.cumsum([len(each) for each in kept])[:-1])
        return cls(
            pa.concat_tables(part.passages for part in parts).filter(alive).combine_chunks(),
            VectorTable.merged([part.vectors for part in parts], kept),
            {
                field: Postings.merged([part.postings[field] for part in parts], new_rows)
                for field in get_args(Field)
            },
            np.concatenate([part.lengths for part in parts])[alive],
            alive[alive],
        )

    def __len__(self) -> int:
        return int(np.count_nonzero(self.alive))

    @property
    def nbytes(self) -> int:
        parts = (self.passages, self.vectors, self.lengths, *self.postings.values())
        return sum(part.nbytes for part in parts)

    def without(self, keys: pa.Array) -> Self:
        gone = pc.is_in(self.passages["key"], keys).to_numpy()
        return replace(self, alive=self.alive & ~gone)
