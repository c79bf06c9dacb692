"""The arguments of a call, from the text that a model wrote."""

import json
import math
import re
from typing import Any

from serve_app.agent.tools.tool import Tool, ToolError

MAX_DEPTH = 50

_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks in strings
_OPENING = re.compile(r"[\s(:*]*(?:`+(?:json\w?|\w+(?=\r?\n))?\s*)?", re.IGNORECASE)


def read_arguments(text: str, tool: Tool | None) -> dict[str, Any]:
    """A JSON object, maybe in a code fence. A tool with one text argument also takes bare text."""
    opening = _OPENING.match(text)
    assert opening
    text = text[opening.end() :]
    bare = text.rstrip(" \t\r\n`")
    if bare.lower() in ("", ")", "null", "none"):
        return {}
    if tool and tool.sole_text_argument and not text.startswith(("{", "[")) and "{" not in text:
        return {tool.sole_text_argument: bare.strip('"')}
    try:
        arguments, _ = _DECODER.raw_decode(text)
        _check(arguments, MAX_DEPTH)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the arguments are not a JSON object: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments are not a JSON object")
    return arguments


def _check(value: Any, depth: int) -> None:
    """Python reads more than can be sent on to the caller."""
    match value:
        case dict() | list() if depth == 0:
            raise ValueError(f"they are nested over {MAX_DEPTH} deep")
        case dict() | list():
            for part in [*value, *value.values()] if isinstance(value, dict) else value:
                _check(part, depth - 1)
        case str():
            value.encode()
        case int() | float() if abs(value) >= (2**63 if type(value) is int else math.inf):
            raise ValueError("a number is too large; write it as a string")
        case float() if math.isnan(value):
            raise ValueError("NaN is not JSON")
