"""An inverted index: for each key, the rows that have it and how strongly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from serve_app.knowledge.index.arrays import Floats, Ints, Keys, changes, ranges


class Entries(NamedTuple):
    keys: Keys
    rows: Ints
    weights: Floats

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Hits(NamedTuple):
    """Rows that have a key. `which` is that key's place among those that were looked up."""

    which: Ints
    rows: Ints
    weights: Floats

    @classmethod
    def joined(cls, parts: Sequence["Hits"]) -> "Hits":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Postings:
    keys: Keys
    offsets: Ints
    rows: Ints
    weights: Floats

    @classmethod
    def of(cls, entries: Entries, combine: np.ufunc = np.maximum) -> Self:
        """`combine` joins the weights of a key that a row has twice."""
        by_row = np.argsort(entries.rows, kind="stable")
        order = by_row[np.argsort(entries.keys[by_row], kind="stable")]
        keys, rows = entries.keys[order], entries.rows[order]
        firsts = np.flatnonzero(changes(keys, rows))
        weights = combine.reduceat(entries.weights[order], firsts)
        return cls._sorted(keys[firsts], rows[firsts], weights)

    @classmethod
    def merged(cls, parts: Sequence["Postings"], new_rows: Sequence[Ints]) -> Self:
        """`new_rows` renumbers the rows of each part, and drops those that it makes negative."""
        kept = []
        for part, numbers in zip(parts, new_rows, strict=True):
            keys, rows = np.repeat(part.keys, np.diff(part.offsets)), numbers[part.rows]
            alive = rows >= 0
            kept.append(Entries(keys[alive], rows[alive], part.weights[alive]))
        entries = Entries.joined(kept)
        order = np.argsort(entries.keys, kind="stable")
        return cls._sorted(entries.keys[order], entries.rows[order], entries.weights[order])

    @classmethod
    def _sorted(cls, keys: Keys, rows: Ints, weights: Floats) -> Self:
        firsts = np.flatnonzero(changes(keys))
        offsets = np.append(firsts, len(keys))
        return cls(keys[firsts], offsets, rows.astype(np.int32), weights.astype(np.float32))

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.offsets.nbytes + self.rows.nbytes + self.weights.nbytes

    def spans(self, keys: Keys) -> tuple[Ints, Ints]:
        """Where the rows of each key start, and how many they are."""
        places = self.keys.searchsorted(keys)
        known = self.keys.take(places, mode="clip") == keys if len(self.keys) else 0
        starts = self.offsets[places]
        return starts, self.offsets[places + known] - starts

    def find(self, keys: Keys) -> Hits:
        places, which = ranges(*self.spans(keys))
        return Hits(which, self.rows[places], self.weights[places])
