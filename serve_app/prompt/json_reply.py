"""The JSON value in a model's reply, checked against a template's schema."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from textwrap import shorten
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from serve_app.errors import HeadwaterError
from serve_app.events import CUT_SHORT
from serve_app.prompt.patterns import check_pattern
from serve_app.service import Reply

_OPENING_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)
# JSON holds no raw line break inside a string, so a fence that ends a line is a true one.
_CLOSING_FENCE = re.compile(r"^[ \t]*```|```[ \t\r]*$", re.MULTILINE)

Reader = Callable[[Reply, Validator | None], Any]


def validator_of(schema: dict[str, Any]) -> Validator:
    """Raises `ValueError` for a schema that is invalid or that points outside itself."""
    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"{error.json_path}: {shorten(error.message, 200)}") from None
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    nothing_remote: Registry[Any] = Registry()
    _check_references(root, nothing_remote.resolver_with_root(root))
    linear: type[Validator] = extend(dialect, {"pattern": check_pattern})  # type: ignore[no-untyped-call]
    # A reference to a root that names its dialect would bring back the stock class.
    unnamed = {key: value for key, value in schema.items() if key != "$schema"}
    return linear(unnamed, registry=nothing_remote)


def _check_references(part: Resource[Any], resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(part.contents, dict) and (target := part.contents.get(keyword)):
            try:
                resolver.lookup(target)
            except Unresolvable:
                raise ValueError(f"{keyword} {target!r} is not within the schema") from None
    for inner in part.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def checked_against(schema: str, read: Reader, reply: Reply) -> Any:
    """For a child process, to which a validator cannot be sent."""
    return read(reply, _validator_of_json(schema))


@lru_cache(maxsize=64)
def _validator_of_json(schema: str) -> Validator:
    return validator_of(json.loads(schema))


def value_of(reply: Reply, validator: Validator | None) -> Any:
    # A cut reply may still parse, as 12 does of 123.
    if reply.done.finish_reason == "length":
        raise _bad("was cut off by the token limit; raise max_tokens or ask for less")
    if reply.done.finish_reason == "content_filter":
        raise _bad("was cut off by the provider's content filter")
    try:
        value = _parse(reply.text)
        problem = best_match(validator.iter_errors(value)) if validator else None
    except msgspec.DecodeError as error:
        raise _bad(f"is not JSON ({error}); it begins {reply.text[:80]!r}") from None
    except RecursionError:
        raise _bad("is nested too deeply") from None
    if problem:
        cause = problem.message
        if len(cause) > 200:  # it begins with the whole value, and ends with the rule
            cause = f"{cause[:80]}...{cause[-120:]}"
        raise _bad(f"does not fit the schema at {problem.json_path}: {cause}")
    return value


def values_of(reply: Reply, validator: Validator | None) -> list[Any]:
    """One value from each line. A line that is not JSON, or does not fit, is left out."""
    lines = reply.text.split("\n")
    if reply.done.finish_reason in CUT_SHORT:
        lines.pop()
    values = []
    for line in lines:
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(line.strip().strip("`"))
            if not validator or validator.is_valid(value):
                values.append(value)
    return values


def _parse(text: str) -> Any:
    """The whole reply, or else its first fenced block."""
    try:
        return msgspec.json.decode(text.strip())
    except msgspec.DecodeError:
        if not (opening := _OPENING_FENCE.search(text)):
            raise
    block = _CLOSING_FENCE.split(text[opening.end() :], maxsplit=1)[0]
    return msgspec.json.decode(block)


def _bad(what: str) -> HeadwaterError:
    return HeadwaterError("provider", f"the model's reply {what}")
