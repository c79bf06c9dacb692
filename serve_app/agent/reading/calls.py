"""The tool's name and the text of its arguments, from what follows `Action:` or `<tool_call>`."""

import json
import re
from contextlib import suppress

from serve_app.agent.arguments import read_arguments
from serve_app.agent.reading.patterns import BULLET, NAME_KEYS
from serve_app.agent.tools.tool import ToolError

ANSWERING = re.compile(r"final[ _]answer|finish", re.IGNORECASE)

_HEADING = re.compile(
    r"""[\s*`"'\[]*(?P<name>[^\n*`"'\[\](){:,\uff1a]*?)[ \t\r*`"'\]]*
    (?:[\s*_#`:,]{0,40}(?:(?<=\s)"""
    + BULLET
    + r"""[ *_`]{1,8})?
       \b(?:args|arguments|parameters|(?:action[ _])?input)[ \d*_]{0,6}[:\uff1a][*_]*
    |(?=[\n({\[:,])|\Z)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MAX_HEADING = 200
_OBJECT = re.compile(r"[\s*`]*(?:json\s*)?(?=\{)", re.IGNORECASE)
_NAME_FIELD = re.compile(rf"""\b(?:{"|".join(NAME_KEYS)})["']?\s*:\s*["']([\w-]{{1,64}})""")
_ARGUMENT_KEYS = ("action_input", "arguments", "args", "parameters", "tool_input", "input")


def read_call(text: str) -> tuple[str, str]:
    if opening := _OBJECT.match(text):
        return _from_object(text[opening.end() :].rstrip().removesuffix("</tool_call>"))
    if heading := _HEADING.match(text[:_MAX_HEADING]):
        return heading["name"], text[heading.end() :]
    return text[:_MAX_HEADING].partition("\n")[0], ""


def _from_object(text: str) -> tuple[str, str]:
    """Such as `{"name": "add", "arguments": {"a": 1}}`."""
    try:
        fields = read_arguments(text, None)
    except ToolError:
        # Still a call, so that the model is told what is wrong with it.
        named = _NAME_FIELD.search(text)
        return named[1] if named else "unnamed", text
    name = str(next((fields.pop(key) for key in NAME_KEYS if key in fields), "unnamed"))
    arguments = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), fields)
    if ANSWERING.fullmatch(name) and not isinstance(arguments, dict):
        arguments = {"answer": arguments}
    return name[:_MAX_HEADING], arguments if isinstance(arguments, str) else json.dumps(arguments)


def answer_in(arguments: str) -> str:
    """Some models give their answer as the argument of `Action: Final Answer`."""
    with suppress(ToolError):
        return "\n".join(map(str, read_arguments(arguments, None).values()))
    text = arguments.lstrip(":").strip()
    return text[1:-1] if arguments.startswith("[") and text.endswith("]") else text
