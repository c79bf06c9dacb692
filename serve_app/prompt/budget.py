"""What a rendering may cost.

It is first tried in the server's process, where it may take only steps that are known beforehand
to be small. Any other ends the trial, and it starts again in a process that can be killed.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from jinja2 import Undefined

MAX_CHARACTERS = 16_000_000
TRIAL_SECONDS = 0.002
_SMALL_STEP = 500_000
_VIEWS: tuple[type[Any], ...] = (type({}.keys()), type({}.values()), type({}.items()))

Filler = Callable[[Mapping[str, Any]], str]

_trial_ends: ContextVar[float | None] = ContextVar("trial_ends", default=None)


class TooLargeError(Exception):
    pass


class TrialOverError(Exception):
    pass


def on_trial(fill: Filler, variables: Mapping[str, Any]) -> str:
    """The time is this thread's own CPU time, so a busy machine ends no trial."""
    token = _trial_ends.set(time.thread_time() + TRIAL_SECONDS)
    try:
        return fill(variables)
    finally:
        _trial_ends.reset(token)


def check(size: int = 0, limit: int = MAX_CHARACTERS) -> None:
    if size > limit:
        raise TooLargeError
    if (end := _trial_ends.get()) and time.thread_time() > end:
        raise TrialOverError


def unknown_cost() -> None:
    """Goes before a step whose cost cannot be told from the sizes of its arguments."""
    if _trial_ends.get():
        raise TrialOverError


def weigh(subject: Any, *arguments: Any) -> None:
    """Goes before a step that costs at most the product of these sizes, as `replace` does.

    A number among the arguments may be a width or a count, so its size is its value.
    """
    if _trial_ends.get():
        cost = _size(subject) or 1
        for argument in arguments:
            cost *= (abs(argument) if isinstance(argument, int) else _size(argument)) or 1
        if cost > _SMALL_STEP:
            raise TrialOverError
        check()


def _size(value: Any, depth: int = 1) -> int:
    """Roughly, as indented text. A part that is shared counts each time."""
    if isinstance(value, str):
        return len(value) + 1
    if isinstance(value, int):
        return value.bit_length() // 3 + 1
    if value is None or isinstance(value, float | Undefined):
        return 8
    if isinstance(value, dict):
        value = (*value, *value.values())
    elif not isinstance(value, (list, tuple, range, *_VIEWS)):
        raise TrialOverError
    if len(value) > 1000:
        raise TrialOverError
    check()
    return 1 + sum(depth + _size(item, depth + 1) for item in value)


def checked_join(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        if size > MAX_CHARACTERS:
            raise TooLargeError
        kept.append(piece)
    return "".join(kept)
