"""The filters and methods that a template may call."""

import html
import operator
import pprint
import re
from collections.abc import Callable, Iterator, Sized
from typing import Any

from serve_app.prompt.budget import check, unknown_cost, weigh


class Missing:
    """A name with no value: empty as text and as a list, and equal to nothing."""

    def __str__(self) -> str:
        return ""

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __eq__(self, other: object) -> bool:
        return False


MISSING = Missing()


def _join(items: Any, separator: str = "") -> str:
    texts = list(map(str, items))
    check(len(texts) * len(separator))
    return separator.join(texts)


def _replace(text: str, old: str, new: str, count: int = -1) -> str:
    check(str.count(text, old) * len(new))
    return text.replace(old, new, count)


def _title(text: str) -> str:
    """Unlike `str.title`, it lowers no letter."""
    return re.sub(r"([A-Za-z])([A-Za-z]*(?:'[A-Za-z]+)?)", lambda m: m[1].upper() + m[2], text)


def _first_characters(text: str, limit: int, mark: str = "...") -> str:
    return text if len(text) <= limit else text[: limit - 3].rstrip(" .,;:?!") + mark


def _first_words(text: str, limit: int, mark: str = " [...]") -> str:
    words = text.split()
    return " ".join(words[:limit]) + (mark if len(words) > limit else "")


FILTERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("e", "esc", "escape"), html.escape),
    "default": lambda value, other: value or other,
    "divisible_by": lambda number, divisor: operator.index(number) % divisor == 0,
    "endswith": str.endswith,
    "even": lambda number: operator.index(number) % 2 == 0,
    "first": operator.itemgetter(0),
    "if_undefined": lambda value, other: other if value is MISSING else value,
    "index": operator.getitem,
    "is_defined": lambda value: value is not MISSING,
    "join": _join,
    "last": operator.itemgetter(-1),
    "len": len,
    "lower": str.lower,
    "odd": lambda number: operator.index(number) % 2 == 1,
    "pprint": lambda value: pprint.pformat(value),
    "repr": repr,
    "reversed": reversed,
    "slice": lambda items, start, stop=None, step=None: items[start:stop:step],
    "startswith": str.startswith,
    "str": lambda value: str(value),
    "title": _title,
    "truncatechars": _first_characters,
    "truncatewords": _first_words,
    "upper": str.upper,
    "wrap": lambda value, tag: f"<{tag}>{value}</{tag}>",
}

_TEXT_METHODS = (
    *("capitalize", "endswith", "lower", "lstrip", "rstrip", "split", "splitlines"),
    *("startswith", "strip", "title", "upper"),
)
METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(str, name) for name in _TEXT_METHODS},
    **{name: getattr(dict, name) for name in ("get", "items", "keys", "values")},
    "replace": _replace,
}

_FREE = {
    *(FILTERS[name] for name in ("default", "first", "if_undefined", "is_defined", "last", "len")),
    *(METHODS[name] for name in ("get", "items", "keys", "values")),
}
# Their arguments are no cost.
_CUTTING = {FILTERS[name] for name in ("index", "slice", "truncatechars", "truncatewords")}


def call(function: Callable[..., Any], subject: Any, arguments: list[Any]) -> Any:
    """A filter or method, within the budget."""
    if function is FILTERS["pprint"]:
        unknown_cost()
    elif function not in _FREE and subject is not MISSING:
        weigh(subject, *(() if function in _CUTTING else arguments))
    result = function(subject, *arguments)
    check(len(result) if isinstance(result, Sized) else 0)
    return result
