"""Chooses among the triples of the passages that a search found."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from serve_app.events import Hop, Triple
from serve_app.requests import GraphRagRequest


def triples_of(
    passages: Sequence[dict[str, Any]], path: Sequence[Hop], request: GraphRagRequest
) -> tuple[Triple, ...]:
    """Each once. First those with an entity of the question or the path, then by passage."""
    found: dict[tuple[str, str, str], int] = {}
    for number, passage in enumerate(passages, 1):
        for each in [*(passage["triples"] or ()), *(passage["extracted"] or ())]:
            found.setdefault((each["s"], each["p"], each["o"]), number)
    focus = "\n".join([request.query, *(hop.entity for hop in path)]).casefold()
    chosen: list[Triple] = []
    of_subject = Counter[str]()
    for s, p, o in sorted(found, key=lambda t: all(x.casefold() not in focus for x in t[::2])):
        of_subject[s] += 1
        if of_subject[s] <= request.triple_limit:
            chosen.append(Triple(s, p, o, found[s, p, o]))
    return tuple(chosen[: request.max_subgraph_size])
