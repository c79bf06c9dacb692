"""What stands inside a tag, as a function of the variables. Raises ValueError to refuse it."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from serve_app.prompt.budget import check
from serve_app.prompt.ibis.functions import FILTERS, METHODS, MISSING, call

Scope = Mapping[str, Any]
Expression = Callable[[Scope], Any]

MAX_RANGE = 100_000

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_NAME_OR_CALL = re.compile(r"([\w.]+)(?:\((.*)\))?")
_PLAIN_NAME = re.compile(r"[a-z_][\w.]*")
_OR = r"\sor\s|\|\|"
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "not in": lambda item, items: item not in items,
    "in": lambda item, items: item in items,
}
_COMPARISON = rf"\s(?:{'|'.join(_COMPARISONS)})\s"


def split(text: str, separator: str) -> list[str]:
    """The pieces between the separators that are not in quotes."""
    return _pieces_and_separators(text, separator)[::2]


def _pieces_and_separators(text: str, separator: str) -> list[str]:
    parts, start = [], 0
    for found in re.finditer(f"{_QUOTED}|({separator})", text):
        if found[1]:
            parts += [text[start : found.start()], found[1]]
            start = found.end()
    return [part.strip() for part in (*parts, text[start:])]


def printed(text: str) -> Expression:
    """`a ?? b :: c`, or `a || b`, or one value."""
    match _pieces_and_separators(text, r"\?\?|::"):
        case [test, "??", then, "::", otherwise]:
            holds, first, second = map(value, (test, then, otherwise))
            return lambda scope: first(scope) if holds(scope) else second(scope)
    *choices, last = map(value, split(text, _OR))
    if not choices:
        return last
    return lambda scope: next(filter(None, (each(scope) for each in choices)), None) or last(scope)


def condition(text: str) -> Expression:
    groups = [list(map(_test, split(group, r"\sand\s|&&"))) for group in split(text, _OR)]
    return lambda scope: any(all(test(scope) for test in group) for group in groups)


def _test(text: str) -> Expression:
    plain = re.sub(r"^not\s+", "", text)
    negated = plain != text
    match _pieces_and_separators(plain, _COMPARISON):
        case [left_text, sign, right_text]:
            left, compare, right = value(left_text), _COMPARISONS[sign], value(right_text)

            def holds(scope: Scope) -> bool:
                check()
                return compare(left(scope), right(scope)) != negated

            return holds
    only = value(plain)
    return lambda scope: bool(only(scope)) != negated


def value(text: str) -> Expression:
    """A literal, name or call, and then its filters."""
    first, *filter_texts = split(text, r"\|")
    start, filters = _operand(first), list(map(_filter, filter_texts))

    def evaluate(scope: Scope) -> Any:
        result = start(scope)
        for apply, arguments in filters:
            result = call(apply, result, arguments)
        return result

    return evaluate if filters else start


def _filter(text: str) -> tuple[Callable[..., Any], list[Any]]:
    name, arguments = _name_and_arguments(text)
    if name not in FILTERS:
        raise ValueError(f"the filter {name!r} is not supported")
    return FILTERS[name], arguments or []


def _operand(text: str) -> Expression:
    if not _PLAIN_NAME.fullmatch(text):  # which spares most tags Python's parser
        with suppress(ValueError):
            constant = _literal(text)
            return lambda _: constant
    name, arguments = _name_and_arguments(text)
    path = name.split(".")
    if any(part.startswith("__") and part.endswith("__") for part in path):
        raise ValueError(f"the Python attribute in {name!r} is not supported")
    match path, arguments:
        case _, None:
            return lambda scope: _look_up(scope, path)
        case ["range"], list(bounds):
            return lambda _: _bounded(range(*bounds))
        case ["is_defined"], [str(other)]:
            return lambda scope: _look_up(scope, other.split(".")) is not MISSING
        case [*owner, method], list(given) if owner and method in METHODS:
            return lambda scope: call(METHODS[method], _look_up(scope, owner), given)
    raise ValueError(f"the call {name}() is not supported")


def _bounded(numbers: range) -> range:
    """Filters and comparisons go through all of one in a single step."""
    check(len(numbers), MAX_RANGE)
    return numbers


def _name_and_arguments(text: str) -> tuple[str, list[Any] | None]:
    if not (found := _NAME_OR_CALL.fullmatch(text)):
        raise ValueError(f"{text!r:.80} is not an Ibis expression")
    if found[2] is None:
        return found[1], None
    return found[1], [_literal(each) for each in split(found[2], ",") if each]


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError(f"the argument {text!r:.80} must be a literal") from None


def _look_up(scope: Scope, path: list[str]) -> Any:
    found: Any = scope
    for part in path:
        if isinstance(found, dict) and part in found:
            found = found[part]
            continue
        try:
            found = found[int(part)]
        except (LookupError, TypeError, ValueError):
            return MISSING
    return found
