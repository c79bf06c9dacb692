"""Follows the likeliest chains of passages from a question, and ranks what they reach."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from serve_app.events import Hop
from serve_app.knowledge.graph.chains import Chain, Scorer, Step
from serve_app.knowledge.index.arrays import Floats
from serve_app.knowledge.index.snapshot import Index
from serve_app.requests import GraphRagRequest

# Each chain that is followed costs an embedding.
_FIRST_CHAINS, _LATER_CHAINS = 3, 2
# A chain is dropped when it is less likely than this share of the likeliest.
_HOPELESS = 0.05
# Each link after the first counts this much of the one before.
_FADING = 0.5
# A further link would weigh too little to change the order.
MOST_LINKS = 6


class Beam:
    """All but `remainders` block. The caller embeds, so that no thread waits for a model."""

    def __init__(
        self, index: Index, request: GraphRagRequest, vector: Floats, keywords: Floats
    ) -> None:
        self._scorer = Scorer(index, request.query, request.entity_limit)
        self._limit = request.doc_limit
        self._weight = 1.0
        first = self._scorer.first(vector, keywords, self._limit)
        self._best_match = first.rows[0]
        self._steps: list[tuple[Chain, Step]] = [((), first)]
        starts = zip(first.rows[:_FIRST_CHAINS].tolist(), first.chances.tolist(), strict=False)
        self._chains: dict[Chain, float] = {(row,): chance for row, chance in starts}
        self._links_left = min(request.max_path_length, MOST_LINKS)
        self._open = self._open_chains()

    def remainders(self) -> list[str]:
        """What the chains leave of the question, each once. None when the search is over."""
        return list(dict.fromkeys(remainder for _, _, remainder in self._open))

    def extend(self, vectors: Mapping[str, Floats]) -> None:
        """Follows one more link from each chain, given the embeddings of the remainders."""
        longer: defaultdict[Chain, float] = defaultdict(float)
        for chain, chance, remainder in self._open:
            rows, chances = self._scorer.next(chain, vectors[remainder])
            self._steps.append((chain, Step(rows, chances * chance * self._weight)))
            for row, onward in zip(rows[:_FIRST_CHAINS].tolist(), chances.tolist(), strict=False):
                longer[tuple(sorted((*chain, row)))] += chance * onward
        self._chains = dict(sorted(longer.items(), key=lambda each: -each[1])[:_LATER_CHAINS])
        self._weight *= _FADING
        self._links_left -= 1
        self._open = self._open_chains() if self._links_left else []

    def _open_chains(self) -> list[tuple[Chain, float, str]]:
        least = _HOPELESS * max(self._chains.values(), default=0)
        return [
            (chain, chance, remainder)
            for chain, chance in self._chains.items()
            if chance >= least and (remainder := self._scorer.remainder(chain))
        ]

    def result(self) -> tuple[list[int], list[float], tuple[Hop, ...]]:
        """The best rows, their summed chances, and the link by which each was mostly reached."""
        reached = np.concatenate([step.rows for _, step in self._steps])
        chances = np.concatenate([step.chances for _, step in self._steps])
        steps = np.repeat(np.arange(len(self._steps)), [len(step.rows) for _, step in self._steps])
        rows, earliest, same = np.unique(reached, return_index=True, return_inverse=True)
        totals = np.bincount(same, chances)
        # A question that needs no link must not lose its answer to one.
        totals[rows == self._best_match] = totals.max()
        order = np.lexsort((earliest, -totals))[: self._limit]
        best: list[int] = rows[order].tolist()
        numbers: dict[int | None, int] = {None: 0} | {row: n for n, row in enumerate(best, 1)}
        path = []
        for row in best:
            chain, _ = self._steps[steps[np.where(reached == row, chances, -1).argmax()]]
            shown = tuple(each for each in chain if each in numbers)
            if link := self._scorer.link(shown, row):
                path.append(Hop(numbers[link[0]], link[1], numbers[row]))
        return best, totals[order].tolist(), tuple(path)
