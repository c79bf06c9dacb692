"""Chooses the passages that fit in a model's window beside the question and the answer."""

from bisect import bisect_right
from collections.abc import Sequence
from string import ascii_lowercase

from msgspec.structs import replace

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError
from serve_app.events import Hop, Source, Sources, Triple

TEMPLATE_TOKENS = 200
ANSWER_TOKENS = 1024
# For what a template puts around each passage, such as its number.
SEPARATOR_TOKENS = 8
_LEAST_ROOM = 32
# Of the room, the most that passages must leave to triples.
_TRIPLES_SHARE = 0.25
_LETTERS_ALIKE = bytes.maketrans(ascii_lowercase.encode(), b"a" * len(ascii_lowercase))


def estimate_tokens(text: str) -> int:
    """A high guess for any tokenizer: one token for two small Latin letters, else one a byte.

    Digits, punctuation and scripts that a model barely knows really do take a token a byte.
    """
    data = text.encode().translate(_LETTERS_ALIKE)
    # A space shares the token of the letters after it.
    return len(data) - data.count(b"aa") - data.count(b" a")


def room_for_passages(model: ModelConfig, question: int, max_tokens: int | None) -> int:
    """`question` is its tokens, with those of any system messages."""
    answer = max_tokens or min(ANSWER_TOKENS, model.window // 4)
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
    end = bisect_right(range(1, len(text) + 1), tokens, key=lambda end: _cost(text[:end]))
    # Half of a word or a number would misinform.
    space = text.rfind(" ", end // 2, end + 1)
    return text[: space if space > 0 else end]
