"""Scores the passages that may start a chain of evidence, or come next in one.

A weight is what its signal, which runs from 0 to 1, adds to the logarithm of a passage's chance.
"""

from typing import NamedTuple

import numpy as np

from serve_app.knowledge.graph.entities import triple_labels
from serve_app.knowledge.graph.links import Links
from serve_app.knowledge.index.arrays import Floats, Ints, Mask, among, greatest
from serve_app.knowledge.index.postings import Hits
from serve_app.knowledge.index.snapshot import KEYWORD_SHARE, Index
from serve_app.knowledge.index.words import Gap, Words, words_of

# The first passage, against the question. Without entities this is document mode's order.
_HYBRID = 10
_MENTIONS_ASKED = 4
_ABOUT_ASKED = 2
# A later one, against the remainder of the question.
_MEANING = 14
_KEYWORDS = 3
_ABOUT_UNMET = 5
# And against the entities of the chain, of which those in the question lead to little that is new.
_ABOUT_LINK = 5
_RELEVANT_LINK = 6
_ANY_LINK = 6
_ALREADY_ASKED = 0.1

Chain = tuple[int, ...]


class Step(NamedTuple):
    """Rows, the likeliest first."""

    rows: Ints
    chances: Floats


class _Visit(NamedTuple):
    """What one passage gives to a chain: the question's words that it has, and its links."""

    covers: Mask
    links: Links
    about: Hits
    relevant: Hits
    any: Hits


class _Ways(NamedTuple):
    """Every link that leaves a chain. Those of each origin end at its place in `ends`."""

    origins: list[tuple[int | None, Links]]
    hits: Hits
    ends: Ints


class Scorer:
    """Serves one question. Every method blocks."""

    def __init__(self, index: Index, question: str, entity_limit: int) -> None:
        self._index = index
        self._entity_limit = entity_limit
        self._words = words_of([question])
        self._asked = Links.of(index, self._words, entity_limit)
        self._visits: dict[int, _Visit] = {}
        self._ways: dict[Chain, _Ways] = {}

    def first(self, vector: Floats, keywords: Floats, count: int) -> Step:
        asked = self._asked
        others = (
            _HYBRID * KEYWORD_SHARE * keywords
            + _MENTIONS_ASKED * self._strongest(asked.weighed(asked.mentions))
            + _ABOUT_ASKED * self._strongest(asked.weighed(asked.about))
        )
        return _softmax(*self._index.best(vector, _HYBRID * (1 - KEYWORD_SHARE), others, count))

    def remainder(self, chain: Chain) -> str:
        """The question without the words that the chain has. Empty if nothing is left to ask."""
        words, left = self._words, self._left(chain)
        if words.stop[left].all():
            return ""
        kept = np.flatnonzero(left).tolist()
        apart = [False, *(words.end[kept[:-1]] < words.start[kept[1:]]).tolist()]
        return "".join(" " * gap + words.quote(at, 1) for at, gap in zip(kept, apart, strict=True))

    def next(self, chain: Chain, vector: Floats) -> Step:
        """Only passages that an entity leads to, so the chances may sum to less than 1.

        `vector` is that of the chain's remainder.
        """
        visits = [self._visit(row) for row in chain]
        linked = (
            _ABOUT_UNMET * self._strongest(self._unmet(chain))
            + _ABOUT_LINK * self._strongest(*(each.about for each in visits))
            + _RELEVANT_LINK * self._strongest(*(each.relevant for each in visits))
            + _ANY_LINK * self._strongest(*(each.any for each in visits))
        )
        linked[list(chain)] = 0
        if not linked.any():
            return Step(np.zeros(0, int), np.zeros(0))
        terms, _ = self._words.terms(self._left(chain))
        others = linked + _KEYWORDS * self._index.term_scores(terms)
        others[list(chain)] = -np.inf
        rows, chances = _softmax(*self._index.best(vector, _MEANING, others))
        reached = linked[rows] > 0
        return Step(rows[reached], chances[reached])

    def link(self, chain: Chain, target: int) -> tuple[int | None, str] | None:
        """The strongest way to a passage: a row of the chain or the question, and an entity."""
        ways, hits, ends = self._ways_from(chain)
        weights = hits.weights * (hits.rows == target)
        if not weights.any():
            return None
        best = weights.argmax()
        origin, links = ways[ends.searchsorted(best, "right")]
        return origin, links.label(hits.which[best])

    def _ways_from(self, chain: Chain) -> _Ways:
        if chain not in self._ways:
            asked = self._asked
            origins: list[tuple[int | None, Links]] = [(None, asked)]
            hits = [self._unmet(chain) if chain else asked.weighed(asked.mentions)]
            for row in chain:
                visit = self._visit(row)
                origins += [(row, visit.links)] * 2
                hits += [visit.about, visit.any]
            ends = np.cumsum([len(each.rows) for each in hits])
            self._ways[chain] = _Ways(origins, Hits.joined(hits), ends)
        return self._ways[chain]

    def _left(self, chain: Chain) -> Mask:
        """Which words of the question are in the chain's remainder."""
        covered: Mask = np.logical_or.reduce([self._visit(row).covers for row in chain])
        return ~covered | self._words.stop

    def _unmet(self, chain: Chain) -> Hits:
        """The passages about an entity of the question that none in the chain is about."""
        asked = self._asked
        return asked.weighed(asked.about, 1 - asked.held_by(asked.about, chain))

    def _visit(self, row: int) -> _Visit:
        if row not in self._visits:
            passage = self._index.row(row)
            has_triples = passage["triples"][0].values or passage["extracted"][0].values
            found = triple_labels(passage) if has_triples else ()
            labels = dict.fromkeys(text for each in found for text in each.texts)
            words = words_of([passage["text"][0].as_py(), *labels])
            links = Links.of(self._index, words, self._entity_limit)
            new = np.where(among(links.keys, self._asked.keys), _ALREADY_ASKED, 1)
            # The other passages under this one's own title are not what it points to.
            elsewhere = 1 - links.held_by(links.about, (row,))
            relevance = self._relevance(words)[links.phrases.first]
            self._visits[row] = _Visit(
                among(self._words.key, words.key),
                links,
                about=links.weighed(links.about, new * elsewhere),
                relevant=links.weighed(links.mentions, new * relevance),
                any=links.weighed(links.mentions, new),
            )
        return self._visits[row]

    def _relevance(self, words: Words) -> Floats:
        """For each word, how much of the question its sentence has, as a fraction of the best."""
        sentence = np.cumsum(words.gap >= Gap.FULL_STOP)
        asked = np.flatnonzero(among(words.key, self._words.key) & ~words.stop)
        _, once = np.unique(words.key[asked] + sentence[asked].astype(np.uint64), return_index=True)
        rarity = self._index.rarity(self._index.frequency("terms", words.key[asked[once]]))
        match = np.bincount(sentence[asked[once]], rarity, sentence.max(initial=0) + 1)
        return match[sentence] / (match.max() or 1)

    def _strongest(self, *hits: Hits) -> Floats:
        """For every row its best single link. A sum would favour passages that list names."""
        _, rows, weights = Hits.joined(hits)
        return greatest(rows, weights, self._index.size)


def _softmax(rows: Ints, scores: Floats) -> Step:
    chances = np.exp(scores - scores[0])
    return Step(rows, chances / chances.sum())
