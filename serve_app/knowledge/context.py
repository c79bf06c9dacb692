"""Chooses the passages that fit in a model's window beside the question and the answer."""

from collections.abc import Sequence

from msgspec.structs import replace

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError
from serve_app.events import Hop, Source, Sources, Triple
from serve_app.tokens import SEPARATOR_TOKENS, estimate_tokens, room_for_answer, start_within

TEMPLATE_TOKENS = 200
_LEAST_ROOM = 32
# Of the room, the most that passages must leave to triples.
_TRIPLES_SHARE = 0.25


def room_for_passages(model: ModelConfig, question: int, max_tokens: int | None) -> int:
    """`question` is its tokens, with those of any system messages."""
    answer = room_for_answer(model.window, max_tokens)
    room = model.window - TEMPLATE_TOKENS - question - answer
    if room < _LEAST_ROOM:
        raise HeadwaterError(
            "too-large",
            f"the question (up to {question} tokens) and the answer ({answer}) leave no room for "
            f"documents in the {model.window} tokens of {model.id}; shorten the question or the "
            "system messages, lower max_tokens or raise the model's context_window",
        )
    return room


def fit(found: Sources, room: int) -> Sources:
    """The best passages that fit, with those of their hops and triples, all numbered anew."""
    reserved = min(sum(map(_triple_cost, found.triples)), int(room * _TRIPLES_SHARE))
    passages = _fit_passages(found.sources, max(room - reserved, _LEAST_ROOM))
    numbers = {old: new for new, old in enumerate([0, *passages])}
    left = room - sum(_cost(each.text) for each in passages.values())
    triples = []
    for triple in found.triples:
        if triple.source in numbers and (cost := _triple_cost(triple)) <= left:
            triples.append(replace(triple, source=numbers[triple.source]))
            left -= cost
    path = (
        Hop(numbers[hop.origin], hop.entity, numbers[hop.target])
        for hop in found.path
        if hop.origin in numbers and hop.target in numbers
    )
    return Sources(tuple(passages.values()), tuple(path), tuple(triples))


def tokens_in(given: Sources) -> int:
    return sum(_cost(each.text) for each in given.sources) + sum(map(_triple_cost, given.triples))


def _fit_passages(sources: Sequence[Source], room: int) -> dict[int, Source]:
    """By their numbers. Only one that is larger than the whole room is cut short."""
    chosen = {}
    left = room
    for number, source in enumerate(sources, 1):
        if _cost(source.text) > room and left >= _LEAST_ROOM:
            source = replace(source, text=_start_of(source.text, left))
        if (cost := _cost(source.text)) <= left:
            chosen[number] = source
            left -= cost
    return chosen


def _triple_cost(triple: Triple) -> int:
    return _cost(f"{triple.s} | {triple.p} | {triple.o}")


def _cost(text: str) -> int:
    return estimate_tokens(text) + SEPARATOR_TOKENS


def _start_of(text: str, tokens: int) -> str:
    end = len(start_within(text, tokens - SEPARATOR_TOKENS))
    # Half of a word or a number would misinform.
    space = text.rfind(" ", end // 2, end + 1)
    return text[: space if space > 0 else end]
