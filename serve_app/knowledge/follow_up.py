"""Lets the conversation weigh on a search, as far as the question cannot stand alone."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from serve_app.conversation import dialogue
from serve_app.knowledge.index.arrays import Floats, Ints
from serve_app.knowledge.index.snapshot import KEYWORD_SHARE, Index
from serve_app.requests import Message

_POINTS_BACK = re.compile(
    r"\b(?:its?|s?he|him|his|hers?|they|them|their|this|that|these|those|there|then|more|else)\b"
    r"|^\W*+(?:why|when|where|who|how|what|which)\W*+$",
    re.IGNORECASE,
)
# Beside the question's own weight of 1.
_WEIGHT, _WEIGHT_IF_IT_POINTS_BACK = 0.55, 1.0
# The weight fades to nothing between these cosines of the question and its nearest passage.
_VAGUE, _SPECIFIC = 0.4, 0.7
_MOST_TURNS = 8
_TURN_CHARACTERS = 250


class Probe(NamedTuple):
    """What a text is searched by: its embedding, and its keyword score for every passage."""

    vector: Floats
    keywords: Floats


def topic_of(messages: Sequence[Message]) -> str:
    """The start of each recent turn, back to a question that does not itself point back."""
    texts = []
    for turn in reversed(dialogue(messages)[-_MOST_TURNS:]):
        texts.append(turn.content[:_TURN_CHARACTERS])
        if turn.role == "user" and not _POINTS_BACK.search(texts[-1]):
            break
    return "\n".join(reversed(texts))


def in_context(index: Index, question: str, own: Probe, topic: Probe) -> Probe:
    """Blocks."""
    points_back = bool(_POINTS_BACK.search(question))
    _, cosines = index.best(own.vector, 1, np.zeros_like(own.keywords))
    weight = _WEIGHT_IF_IT_POINTS_BACK if points_back else _WEIGHT
    weight *= float(np.interp(cosines[0], (_VAGUE, _SPECIFIC), (1, 0)))
    mixed = Probe(*((a + weight * b) / (1 + weight) for a, b in zip(own, topic, strict=True)))
    # The topic may have changed, so the question's own best match is first or at least second.
    _lift(index, mixed, row=ranked(index, own)[0][0], place=int(points_back))
    return mixed


def _lift(index: Index, probe: Probe, row: int, place: int) -> None:
    """Raises the row's keyword score until it ranks no lower than `place`, which counts from 0."""
    rows, scores = ranked(index, probe)
    if row not in rows[: place + 1]:
        # The largest keyword score makes sure that the row is among those that get a score.
        probe.keywords[row] = 2
        rows, raised = ranked(index, probe)
        probe.keywords[row] -= (raised[rows == row][0] - scores[place]) / KEYWORD_SHARE - 1e-4


def ranked(index: Index, probe: Probe, count: int = 0) -> tuple[Ints, Floats]:
    """Rows in the order of document mode, and their scores."""
    return index.best(probe.vector, 1 - KEYWORD_SHARE, KEYWORD_SHARE * probe.keywords, count)
