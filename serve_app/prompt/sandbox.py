"""Jinja's immutable sandbox, with limits on a rendering's size and time."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_CHARACTERS = 16_000_000
_MAX_NUMBER_BITS = 16_384
_SEQUENCES = (str, bytes, list, tuple)

Filler = Callable[[Mapping[str, Any]], str]

_deadline: ContextVar[float] = ContextVar("deadline")


class TooLargeError(Exception):
    pass


class TooSlowError(Exception):
    pass


def compile_template(source: str) -> Template:
    tree = _AddChecks().visit(_SANDBOX.parse(source))
    return _SANDBOX.from_string(tree.set_environment(_SANDBOX))


def render(fill: Filler, variables: Mapping[str, Any], seconds: float) -> str:
    """`seconds` is this thread's own CPU time, so a busy machine fails no template."""
    _deadline.set(time.thread_time() + seconds)
    return fill(variables)


def check(size: int = 0, limit: int = MAX_CHARACTERS) -> None:
    if size > limit:
        raise TooLargeError
    if time.thread_time() > _deadline.get():
        raise TooSlowError


# Asking for the context stops Jinja from running these while it compiles.
@pass_context
def _checked_value(_: Context, value: Any) -> Any:
    check(len(value) if isinstance(value, _SEQUENCES) else 0)
    return value


@pass_context
def _checked_loop(_: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        check()
        yield item


def checked_join(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        if size > MAX_CHARACTERS:
            raise TooLargeError
        kept.append(piece)
    return "".join(kept)


class _AddChecks(NodeTransformer):
    """Puts a check on every step that can repeat, or make a value grow."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        match node:
            case nodes.Include() | nodes.Extends() | nodes.Import() | nodes.FromImport():
                raise TemplateSyntaxError("a template cannot load another", node.lineno)
            case nodes.For():
                node.iter = _through("_checked_loop", node.iter)
            case nodes.Concat() | nodes.Add() | nodes.Mod():
                return _through("_checked_value", node)
            case nodes.Filter() if _has_operand(node):
                return _through("_checked_value", node)
        return node


def _has_operand(node: nodes.Node | None) -> bool:
    """The filters of a `{% filter %}` or `{% set %}` block have none."""
    while isinstance(node, nodes.Filter):
        node = node.node
    return node is not None


def _through(name: str, value: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})
    concat = staticmethod(checked_join)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        check()
        return _checked_value(context, super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """These two can fill the memory in one step, so the size is worked out beforehand."""
        match left, right:
            case int(), int() if operator == "**":
                check(left.bit_length() * right, _MAX_NUMBER_BITS)
            case int(), int():
                check(left.bit_length() + right.bit_length(), _MAX_NUMBER_BITS)
            case (int(times), items) | (items, int(times)) if isinstance(items, _SEQUENCES):
                check(len(items) * times)
        return super().call_binop(context, operator, left, right)


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own filter escapes for HTML, which hides `<`, `'` and accents from a model."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_not_json)


def _not_json(value: Any) -> Any:
    return str(value) if isinstance(value, Undefined) else list(value)  # str names what is missing


_SANDBOX = _Sandbox(undefined=StrictUndefined, optimized=False)
_SANDBOX.filters.update(_checked_value=_checked_value, _checked_loop=_checked_loop, tojson=_to_json)
del _SANDBOX.globals["lipsum"]
