"""The edges of the graph: from a text, by each entity in it, to the passages that have it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from serve_app.knowledge.graph import names
from serve_app.knowledge.index.arrays import Floats, Keys, among, changes, greatest
from serve_app.knowledge.index.postings import Hits
from serve_app.knowledge.index.snapshot import Index
from serve_app.knowledge.index.words import Words

# An entity that more passages mention says too little of any of them to be worth following.
_MOST_MENTIONS = 2000


@dataclass(frozen=True)
class Links:
    """The known entities of one text, and the passages that mention or are about each."""

    words: Words
    phrases: names.Phrases
    keys: Keys
    mentions: Hits
    about: Hits

    @classmethod
    def of(cls, index: Index, words: Words, most: int) -> Self:
        """Keeps the `most` entities of greatest weight, which is rarity times sureness."""
        first, length, sureness = names.phrases(words)
        keys = words.phrase_keys(first, length)
        frequency = index.frequency("mentions", keys)
        known = np.flatnonzero((frequency > 0) & (frequency <= _MOST_MENTIONS))
        # A name that is also an ordinary word is as common as that word.
        frequency = np.maximum(frequency[known], index.frequency("terms", keys[known]))
        weight = index.rarity(frequency) * sureness[known]
        order = np.lexsort((-weight, keys[known]))
        order = order[changes(keys[known][order])]
        order = order[np.argsort(-weight[order], kind="stable")[:most]]
        chosen = known[order]
        return cls(
            words,
            names.Phrases(first[chosen], length[chosen], weight[order]),
            keys[chosen],
            index.find("mentions", keys[chosen]),
            index.find("about", keys[chosen]),
        )

    def label(self, entity: int) -> str:
        return self.words.quote(self.phrases.first[entity], self.phrases.length[entity])

    def held_by(self, hits: Hits, rows: tuple[int, ...]) -> Floats:
        """For each entity, how surely any of these rows has it."""
        own = among(hits.rows, np.array(rows))
        return greatest(hits.which[own], hits.weights[own], len(self.keys))

    def weighed(self, hits: Hits, factors: Floats | float = 1) -> Hits:
        return hits._replace(weights=hits.weights * (self.phrases.weight * factors)[hits.which])
