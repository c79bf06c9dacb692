"""A template's text and tags, as a function from variables to text."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from serve_app.prompt.budget import check, checked_join
from serve_app.prompt.ibis.expressions import Expression, Scope, condition, printed, split, value

MAX_TAG_CHARACTERS = 10_000
MAX_DEPTH = 50

Renderer = Callable[[Scope], str]

_OPENING = re.compile(r"\{[{%$#]")
_CLOSING = {"{{": "}}", "{%": "%}", "{$": "$}", "{#": "#}"}
_FOR = re.compile(r"(\w+(?:,\s*\w+)*)\s+in\s+(.+)")
_PARTINGS = ("elif", "else", "empty", "endif", "endfor", "endtrim", "endwith")


class IbisError(Exception):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


class _Tag(NamedTuple):
    keyword: str  # or the opening of a tag that prints, or nothing for plain text
    text: str
    line: int


def compile_ibis(source: str) -> Renderer:
    """Raises IbisError, and so does the renderer for a value that does not suit its tag."""
    return _Parser(_tags(source)).block(None, 0)[0]


def _tags(source: str) -> Iterator[_Tag]:
    at, line = 0, 1
    while found := _OPENING.search(source, at):
        yield _Tag("", source[at : found.start()], line)
        line += source.count("\n", at, found.start())
        opening = found[0]
        if (end := source.find(_CLOSING[opening], found.end())) < 0:
            raise IbisError(f"{opening} is never closed", line)
        inside = source[found.end() : end]
        if opening != "{#" and len(inside) > MAX_TAG_CHARACTERS:
            raise IbisError(f"a tag may hold {MAX_TAG_CHARACTERS:,} characters", line)
        if opening == "{%":
            keyword, *rest = inside.split(maxsplit=1) or ["{% %}"]
            yield _Tag(keyword, "".join(rest).strip(), line)
        elif opening != "{#":
            yield _Tag(opening, inside.strip(), line)
        at, line = end + 2, line + inside.count("\n")
    yield _Tag("", source[at:], line)


class _Parser:
    def __init__(self, tags: Iterator[_Tag]) -> None:
        self._tags = tags

    def block(self, opener: _Tag | None, depth: int, *ends: str) -> tuple[Renderer, _Tag]:
        """What comes before one of `ends`, and that tag."""
        if opener and depth > MAX_DEPTH:
            raise IbisError(f"tags may nest {MAX_DEPTH} deep", opener.line)
        parts: list[Renderer] = []
        for tag in self._tags:
            if tag.keyword in ends:
                break
            if tag.keyword or tag.text:
                parts.append(self._part(tag, depth + 1))
        else:
            if opener:
                raise IbisError(f"the tag {opener.keyword!r} has no {ends[-1]!r}", opener.line)
        return lambda scope: checked_join(part(scope) for part in parts), tag

    def _part(self, tag: _Tag, depth: int) -> Renderer:
        match tag.keyword:
            case "":
                return lambda _: tag.text
            case "{{" | "{$":
                shown = _read(printed, tag)
                if tag.keyword == "{$":
                    return lambda scope: html.escape(str(shown(scope)))
                return lambda scope: str(shown(scope))
            case "if":
                return self._if(tag, depth)
            case "for":
                return self._for(tag, depth)
            case "with":
                names, (body, _) = _read(_bindings, tag), self.block(tag, depth, "endwith")
                return lambda scope: body(names(scope))
            case "trim":
                body, _ = self.block(tag, depth, "endtrim")
                return lambda scope: body(scope).strip()
        fault = "out of place" if tag.keyword in _PARTINGS else "not supported"
        raise IbisError(f"the tag {tag.keyword!r:.80} is {fault}", tag.line)

    def _if(self, opener: _Tag, depth: int) -> Renderer:
        branches: list[tuple[Expression, Renderer]] = []
        tag = opener
        while tag.keyword != "endif":
            is_last = tag.keyword == "else"
            test = (lambda _: True) if is_last else _read(condition, tag)
            body, tag = self.block(opener, depth, *(() if is_last else ("elif", "else")), "endif")
            branches.append((test, body))
        return lambda scope: next((body(scope) for test, body in branches if test(scope)), "")

    def _for(self, tag: _Tag, depth: int) -> Renderer:
        if not (found := _FOR.fullmatch(tag.text)):
            raise IbisError("the tag 'for' must read `for NAME in VALUE`", tag.line)
        names, source = split(found[1], ","), _read(value, tag._replace(text=found[2]))
        body, end = self.block(tag, depth, "empty", "endfor")
        empty = self.block(tag, depth, "endfor")[0] if end.keyword == "empty" else lambda _: ""

        def render(scope: Scope) -> str:
            items = source(scope)
            if not (items and isinstance(items, Iterable)):
                return empty(scope)
            return checked_join(map(body, _rounds(names, items, scope)))

        return render


def _rounds(names: list[str], items: Any, scope: Scope) -> Iterator[Scope]:
    items = items if isinstance(items, range | str) else list(items)
    length, parent, own = len(items), scope.get("loop"), dict(scope)
    for index, item in enumerate(items):
        check()
        if len(names) == 1:
            own[names[0]] = item
        else:
            own = {**scope, **dict(zip(names, item, strict=False))}
        own["loop"] = {
            "index": index,
            "count": index + 1,
            "length": length,
            "is_first": index == 0,
            "is_last": index == length - 1,
            "parent": parent,
        }
        yield own


def _bindings(text: str) -> Expression:
    """`a = x & b = y`, as a function that gives the inner scope."""
    pairs = [piece.partition("=") for piece in split(text, "&") if piece]
    values = {name.strip(): value(given) for name, _, given in pairs}

    def bind(scope: Scope) -> Scope:
        inner = dict(scope)
        for name, evaluate in values.items():
            inner[name] = evaluate(inner)
        return inner

    return bind


def _read(parse: Callable[[str], Expression], tag: _Tag) -> Expression:
    """The tag's expression, whose faults name its line."""
    try:
        expression = parse(tag.text)
    except ValueError as error:
        raise IbisError(str(error), tag.line) from None

    def evaluate(scope: Scope) -> Any:
        check()
        try:
            return expression(scope)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise IbisError(f"cannot work out `{tag.text:.80}`: {error}", tag.line) from None

    return evaluate
