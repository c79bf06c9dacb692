"""JSON schemas for Anthropic and Bedrock, which refuse most of the standard's keywords."""

import asyncio
import json
from contextlib import suppress
from importlib import import_module
from typing import Any

from serve_app.llm.adapters.turns import Json


async def prepare() -> None:
    """The import is too slow to be left to a request."""
    await asyncio.to_thread(import_module, "anthropic")


def enforced_or_asked(schema: Json | None) -> tuple[Json | None, list[str]]:
    """The schema for the vendor to enforce or, if it has no such form, a system text with it."""
    if not schema:
        return None, []
    from anthropic import transform_schema

    with suppress(ValueError, TypeError, AttributeError, AssertionError, RecursionError):
        if not _has_no_strict_form(schema):
            return transform_schema(schema), []
    return None, [f"Reply with nothing but JSON that fits this schema: {json.dumps(schema)}"]


def _has_no_strict_form(schema: Any) -> bool:
    """The strict form allows only listed keys, so an object with free keys would come empty."""
    if isinstance(schema, list):
        return any(map(_has_no_strict_form, schema))
    if not isinstance(schema, dict):
        return False
    kind, listed = schema.get("type"), schema.get("properties") or {}
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    free = schema.get("additionalProperties", not listed) or "patternProperties" in schema
    if is_object and (free or not set(schema.get("required", ())) <= set(listed)):
        return True
    if str(schema.get("$ref")).startswith("#/definitions/"):  # only `$defs` is carried over
        return True
    return _has_no_strict_form(list(schema.values()))
