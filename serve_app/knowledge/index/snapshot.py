"""The index of a whole collection at one moment: a few segments, whose rows are numbered on."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from serve_app.knowledge.index.arrays import Floats, Ints, Keys, distinct, top
from serve_app.knowledge.index.postings import Hits
from serve_app.knowledge.index.segment import Field, Segment
from serve_app.knowledge.index.words import words_of

# A hybrid score is this share of BM25, as a fraction of the best, and the rest of the cosine.
KEYWORD_SHARE = 0.4
_FEWEST_CANDIDATES = 256
# BM25's usual constants.
_K1, _B = 1.2, 0.75
# Passages are read this many at a time, which keeps each step short and its arrays small.
_BATCH_ROWS = 1024
# Each segment is this many times the size of the next, so there are few.
_GROWTH = 8


class Index:
    def __init__(self, segments: Sequence[Segment] = ()) -> None:
        self.segments = segments
        self._starts = np.cumsum([0, *(len(each.alive) for each in segments)])
        self._alive = np.concatenate([np.zeros(0, bool), *(each.alive for each in segments)])
        self.size = len(self._alive)
        self.count = sum(map(len, segments))
        self.nbytes = sum(each.nbytes for each in segments)
        lengths = np.concatenate([[], *(each.lengths for each in segments)])
        usual = max(lengths[self._alive].sum(), 1) / max(self.count, 1)
        self._damping = (_K1 * (1 - _B + _B * lengths / usual)).astype(np.float32)

    def changed(self, removed: Sequence[str], added: pa.Table) -> "Index":
        """A new index, which shares the large segments of this one. Blocks."""
        segments = list(self.segments)
        if removed:
            keys = pa.array(removed)
            thinned = filter(None, (each.without(keys) for each in segments))
            segments = [Segment.merged([s]) if s.alive.mean() < 0.5 else s for s in thinned]
        batches = range(0, len(added), _BATCH_ROWS)
        newest = [Segment.of(added.slice(start, _BATCH_ROWS)) for start in batches]
        while segments and len(segments[-1]) < _GROWTH * sum(map(len, newest)):
            newest.insert(0, segments.pop())
        return Index(segments + ([Segment.merged(newest)] if len(newest) > 1 else newest))

    def row(self, number: int) -> pa.Table:
        at = int(self._starts.searchsorted(number, "right")) - 1
        return self.segments[at].passages.slice(number - self._starts[at], 1)

    def passages(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        found: dict[int, dict[str, Any]] = {}
        for segment, start in zip(self.segments, self._starts.tolist(), strict=False):
            if own := [n for n in numbers if 0 <= n - start < len(segment.alive)]:
                rows = segment.passages.take(np.subtract(own, start)).to_pylist()
                found.update(zip(own, rows, strict=True))
        return [found[number] for number in numbers]

    def find(self, field: Field, keys: Keys) -> Hits:
        parts = []
        for segment, start in zip(self.segments, self._starts, strict=False):
            which, rows, weights = segment.postings[field].find(keys)
            parts.append(Hits(which, rows + start, weights))
        hits = Hits.joined(parts)
        if self.count == self.size:
            return hits
        alive = self._alive[hits.rows]
        return Hits(*(column[alive] for column in hits))

    def frequency(self, field: Field, keys: Keys) -> Ints:
        """How many passages have each key. Deleted ones count until their segment is merged."""
        return reduce(np.add, (each.postings[field].spans(keys)[1] for each in self.segments))

    def rarity(self, frequency: Ints) -> Floats:
        """Inverse document frequency, from near 0 to 1 for what one passage alone has."""
        return 1 - np.log(np.maximum(frequency, 1)) / math.log(self.size + 1)

    def keyword_scores(self, query: str) -> Floats:
        return self.term_scores(words_of([query]).terms()[0])

    def term_scores(self, terms: Keys) -> Floats:
        """BM25 for every row, as a fraction of the best."""
        keys = distinct(terms)
        which, rows, counts = self.find("terms", keys)
        frequency = np.bincount(which, minlength=len(keys))
        idf = np.log1p((self.count - frequency + 0.5) / (frequency + 0.5)).astype(np.float32)
        scores = np.zeros(self.size, np.float32)
        np.add.at(scores, rows, idf[which] * counts / (counts + self._damping[rows]))
        return scores / (scores.max() or 1)

    def best(
        self, vector: Floats, weight: float, others: Floats, count: int = 0
    ) -> tuple[Ints, Floats]:
        """Rows in order of `weight` times their cosine plus `others`, and those scores.

        They are the best by `others` and those that seem nearest: at least `count` of each.
        """
        count = max(count, _FEWEST_CANDIDATES)
        rows, cosines = [], []
        promising = top(others, count)
        for segment, start in zip(self.segments, self._starts, strict=False):
            own = promising[(promising >= start) & (promising < start + len(segment.alive))]
            near = top((segment.vectors.likeness(vector) + 1) * segment.alive, count)
            chosen = distinct(np.concatenate([near, own - start]))
            chosen = chosen[segment.alive[chosen]]
            rows.append(chosen + start)
            cosines.append(segment.vectors.cosines(vector, chosen))
        found = np.concatenate(rows)
        scores = weight * np.concatenate(cosines) + others[found]
        order = np.argsort(-scores, kind="stable")
        return found[order], scores[order]
