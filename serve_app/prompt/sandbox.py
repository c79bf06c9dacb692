"""Jinja's immutable sandbox, with every step kept to the budget."""

import json
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, GeneratorType
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, nodes, pass_context
from jinja2.runtime import Context, LoopContext, Macro, markup_join, str_join
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from serve_app.prompt.budget import check, checked_join, unknown_cost, weigh

_MAX_NUMBER_BITS = 16_384
_SEQUENCES = (str, bytes, list, tuple)

# Filters and tests that cost the same whatever they are given, and those that `weigh` can judge.
_FREE = {
    *("boolean", "callable", "count", "d", "default", "defined", "false", "first", "integer"),
    *("iterable", "last", "length", "mapping", "none", "number", "sameas", "sequence", "true"),
    "undefined",
}
_WEIGHED = {
    *("abs", "capitalize", "center", "e", "escape", "float", "indent", "int", "items", "join"),
    *("list", "lower", "replace", "string", "tojson", "trim", "upper"),
    *("dictsort", "max", "min", "sort", "title", "wordcount"),
    *("eq", "equalto", "ge", "gt", "in", "le", "lt", "ne"),
}
# These do nothing until they are read, and then call other filters and tests.
_LAZY = {"map", "reject", "rejectattr", "select", "selectattr"}
_WEIGHED_METHODS = {
    *("capitalize", "count", "endswith", "find", "join", "lower", "lstrip", "replace", "rstrip"),
    *("split", "splitlines", "startswith", "strip", "title", "upper"),
}
_DICT_METHODS = {"get", "items", "keys", "values"}


def compile_template(source: str) -> Template:
    tree = _AddChecks().visit(_SANDBOX.parse(source))
    return _SANDBOX.from_string(tree.set_environment(_SANDBOX))


# Asking for the context stops Jinja from running these while it compiles.
@pass_context
def _checked_value(_: Context, value: Any) -> Any:
    check(len(value) if isinstance(value, _SEQUENCES) else 0)
    return value


@pass_context
def _weighed_value(_: Context, value: Any) -> Any:
    weigh(value)
    return value


@pass_context
def _printed(_: Context, value: Any) -> Any:
    if type(value) is not str and type(value) is not int:
        weigh(value)
    return value


@pass_context
def _checked_loop(_: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        check()
        yield item


@pass_context
def _concatenated(context: Context, parts: list[Any]) -> str:
    weigh(parts)
    text = (markup_join if context.eval_ctx.autoescape else str_join)(parts)
    check(len(text))
    return text


def _budgeted(name: str, function: Any) -> Any:
    """A filter or test, also as `map` and `select` call it."""

    @pass_context
    def apply(context: Context, value: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_lazy = isinstance(value, GeneratorType)
        if is_lazy and name in ("join", "list", "sort"):  # they would read it all anyway
            value = list(value)
        if name in _LAZY:
            weigh((None if is_lazy else value, args, kwargs))
        elif name in _WEIGHED:
            weigh(value, *args, *kwargs.values())
        elif name == "truncate":  # its number is no cost
            weigh((value, args, kwargs))
        elif not (name in ("even", "odd") and isinstance(value, int)):  # of a text, they format it
            unknown_cost()
        return _checked_value(context, context.call(function, value, *args, **kwargs))

    return function if name in _FREE else apply


class _AddChecks(NodeTransformer):
    """Puts a check on the steps that Jinja's sandbox has no hook for."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        super().generic_visit(node)
        match node:
            case nodes.Include() | nodes.Extends() | nodes.Import() | nodes.FromImport():
                raise TemplateSyntaxError("a template cannot load another", node.lineno)
            case nodes.For():
                node.iter = _through("_checked_loop", node.iter)
            case nodes.Operand() if not isinstance(node.expr, nodes.Const):
                node.expr = _through("_checked_value", node.expr)
            case nodes.Compare() | nodes.Getitem(arg=nodes.Slice()):
                return _through("_checked_value", node)
            case nodes.Concat():
                return _through("_concatenated", nodes.List(node.nodes, lineno=node.lineno))
            # With shared parts, a few of these make a value of any size to print or compare.
            case nodes.List(items=[_, *_]) | nodes.Dict() | nodes.Tuple(ctx="load"):
                return _through("_weighed_value", node)
            case nodes.Call() | nodes.Filter() | nodes.Test() if node.dyn_args:
                node.dyn_args = _through("_weighed_value", node.dyn_args)
        return node


def _through(name: str, value: nodes.Node) -> nodes.Filter:
    return nodes.Filter(value, name, [], [], None, None, lineno=value.lineno)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)
    concat = staticmethod(checked_join)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *(v for k, v in kwargs.items() if k not in ("_loop_vars", "_block_vars")))
        owner = function.__self__ if isinstance(function, BuiltinMethodType) else None
        if type(owner) is str and function.__name__ in _WEIGHED_METHODS:
            weigh(owner, *given)
        elif (
            (type(owner) is dict and function.__name__ in _DICT_METHODS)
            or isinstance(function, Macro | LoopContext | Undefined)
            or function in (safe_range, dict, Namespace)
        ):
            weigh([each for each in given if not isinstance(each, Macro)])
        else:
            unknown_cost()
        return _checked_value(context, super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        match operator, left, right:
            case "**", int(), int():
                check(left.bit_length() * right, _MAX_NUMBER_BITS)
            case _, int(), int():
                check(left.bit_length() + right.bit_length(), _MAX_NUMBER_BITS)
            case ("*", int(times), items) | ("*", items, int(times)):
                check(len(items) * times if isinstance(items, _SEQUENCES) else 0)
                weigh(items, times)
            case "%", str(), _:
                unknown_cost()
            case _:
                weigh((left, right))
        return _checked_value(context, super().call_binop(context, operator, left, right))


def _to_json(value: Any, indent: int | None = None) -> str:
    """Jinja's own filter escapes for HTML, which hides `<`, `'` and accents from a model."""
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_not_json)


def _not_json(value: Any) -> Any:
    return str(value) if isinstance(value, Undefined) else list(value)  # str names what is missing


_SANDBOX = _Sandbox(undefined=StrictUndefined, optimized=False, finalize=_printed)
_SANDBOX.filters["tojson"] = _to_json
_SANDBOX.filters = {name: _budgeted(name, each) for name, each in _SANDBOX.filters.items()}
_SANDBOX.tests = {name: _budgeted(name, each) for name, each in _SANDBOX.tests.items()}
for _check in (_checked_value, _weighed_value, _checked_loop, _concatenated):
    _SANDBOX.filters[_check.__name__] = _check
del _SANDBOX.globals["lipsum"]
