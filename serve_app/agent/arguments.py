"""The arguments of a call, from the text that a model wrote."""

import ast
import json
import math
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any

from serve_app.agent.tools.tool import Tool, ToolError

MAX_DEPTH = 50
MAX_PYTHON_CHARACTERS = 20_000

_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks in strings
_OPENING = re.compile(
    r"(?:[\s:*]|\((?=\s*[{`]))*(?:`+(?:json\w?|\w+(?=\r?\n))?\s*)?", re.IGNORECASE
)


def read_arguments(text: str, tool: Tool | None) -> dict[str, Any]:
    """An object in JSON or Python, maybe fenced. A tool with one text argument takes bare text."""
    opening = _OPENING.match(text)
    assert opening
    text = text[opening.end() :]
    bare = text.rstrip(" \t\r\n`")
    if bare.lower() in ("", "()", "null", "none"):
        return {}
    if "(" in opening[0]:
        bare = bare.removesuffix(")")
    try:
        arguments = _value(text, bare, tool.sole_text_argument if tool else None)
        _check(arguments, MAX_DEPTH)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the arguments are not a JSON object: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments are not a JSON object")
    return arguments


def _value(text: str, bare: str, sole: str | None) -> Any:
    if text.startswith("{"):
        with suppress(ValueError):
            return _DECODER.raw_decode(text)[0]
    # The parser reports deep nesting as a lack of memory.
    with suppress(SyntaxError, ValueError, TypeError, MemoryError):
        return _as_python(bare, sole)
    if sole and "{" not in text and not text.startswith(('["', "['")):
        return {sole: _unwrapped(bare)}
    return _DECODER.raw_decode(text)[0]


def _unwrapped(text: str) -> str:
    """For `search[words]` and `search(words)`, but not `(1 + 2) * (3 + 4)`."""
    if text[:1] + text[-1:] not in ("()", "[]", '""'):
        return text
    depths = accumulate(-1 if each == text[-1] else each == text[0] for each in text[1:-1])
    return text if -1 in depths else text[1:-1]


def _as_python(text: str, sole: str | None) -> Any:
    """Reads `a=1, b="x"`, `{'a': 1}` or a quoted text. Nothing is run."""
    if len(text) <= MAX_PYTHON_CHARACTERS:
        call = f"call{text}" if text.startswith("(") else f"call({text}\n)"
        match ast.parse(call, mode="eval").body:
            case ast.Call(ast.Name(), [], [_, *_] as keywords):
                if not sole or any(each.arg == sole for each in keywords):
                    return {each.arg: ast.literal_eval(each.value) for each in keywords}
            case ast.Call(ast.Name(), [ast.Dict() as whole], []):
                return ast.literal_eval(whole)
            case ast.Call(ast.Name(), [ast.Constant(str(quoted))], []) if sole:
                return {sole: quoted}
    raise ValueError("not Python")


def _check(value: Any, depth: int) -> None:
    """Python reads more than can be sent on to the caller."""
    match value:
        case dict() | list() if depth == 0:
            raise ValueError(f"they are nested over {MAX_DEPTH} deep")
        case dict() if not all(isinstance(key, str) for key in value):
            raise ValueError("a key is not a string")
        case dict() | list():
            for part in [*value, *value.values()] if isinstance(value, dict) else value:
                _check(part, depth - 1)
        case str():
            value.encode()
        case int() | float() if abs(value) >= (2**63 if type(value) is int else math.inf):
            raise ValueError("a number is too large; write it as a string")
        case float() if math.isnan(value):
            raise ValueError("NaN is not JSON")
        case int() | float() | None:
            pass
        case _:
            raise ValueError(f"JSON has no {type(value).__name__}")
