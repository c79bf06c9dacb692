"""A step as one JSON object: the schema that constrains it, and its strings as they stream."""

import json
import re
from collections.abc import Iterable
from typing import Any

from serve_app.agent.reading.reader import Reader
from serve_app.agent.text import encodable
from serve_app.agent.tools.tool import Tool
from serve_app.events import ToolCall

# Small models ramble until the window is full.
MAX_THOUGHT_CHARACTERS = 300

_KEY = re.compile(r'\s*[{,]\s*"(thought|answer)"\s*:\s*"')
_STEP_FIELD = re.compile(r'"(thought|action|answer)"\s*:')
_MAX_KEY_CHARACTERS = 200
# As much of a string as can be decoded. The first half of a surrogate pair waits for what follows.
_WHOLE_CHARACTERS = re.compile(
    r"""(?:[^"\\]+ | \\["\\/bfnrt] | \\u(?![dD][89abAB])[0-9a-fA-F]{4}
    | \\u[0-9a-fA-F]{4}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2} | (?=[^\\]|\\[^u]|\\u(?![dD][c-fC-F])..))
    )*+""",
    re.VERBOSE,
)
_DECODER = json.JSONDecoder(strict=False)


def step_schema(tools: Iterable[Tool]) -> dict[str, Any]:
    parameters = {tool.name: _rebased(tool.parameters, f"#/$defs/{tool.name}") for tool in tools}
    steps = [
        _step(action={"const": name}, arguments={"$ref": f"#/$defs/{name}"}) for name in parameters
    ]
    answer = _step(answer={"type": "string"})
    if not steps:
        return answer
    return {"anyOf": [*steps, answer], "$defs": parameters}


def _step(**fields: Any) -> dict[str, Any]:
    fields = {"thought": {"type": "string", "maxLength": MAX_THOUGHT_CHARACTERS}} | fields
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def _rebased(schema: Any, root: str) -> Any:
    """Drops `pattern` too: llama.cpp refuses many, and the tool checks its own arguments."""
    if isinstance(schema, list):
        return [_rebased(part, root) for part in schema]
    if not isinstance(schema, dict):
        return schema
    rebased = {key: _rebased(part, root) for key, part in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and target.startswith("#"):
        rebased["$ref"] = root + target[1:]
    if isinstance(schema.get("pattern"), str):
        del rebased["pattern"]
    return rebased


class SchemaReader(Reader):
    """Streams `thought` and `answer` while they lead the object. The rest is read at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._held = ""
        self._key: str | None = None

    def passes(self, text: str) -> bool:
        flowing = self._key == "answer" and self.answer_began and not (self._held or self._thinking)
        return flowing and '"' not in text and "\\" not in text

    def _read(self, text: str, last: bool) -> None:
        self._pieces.append(text)
        if len(self._held) < _MAX_KEY_CHARACTERS:
            self._held = self._stream(self._held + text)
        if last and not self.answer_began:
            self._read_whole("".join(self._pieces))

    def _stream(self, text: str) -> str:
        """Returns what is left unread."""
        while True:
            if not self._key:
                if not (key := _KEY.match(text, endpos=_MAX_KEY_CHARACTERS)):
                    return text
                self._key, text = key[1], text[key.end() :]
            whole = _WHOLE_CHARACTERS.match(text)
            assert whole
            give = self._answer if self._key == "answer" else self._think
            give(encodable(_DECODER.decode(f'"{whole[0]}"')))
            text = text[whole.end() :]
            if not text.startswith('"'):
                return text
            self._end_thought()
            self._key, text = None, text[1:]

    def _read_whole(self, text: str) -> None:
        if "{" not in text:  # the server ignored the schema
            self._answer(text.strip())
            return
        try:
            step, _ = _DECODER.raw_decode(text, text.index("{"))
            if isinstance(name := step.get("action"), str):
                arguments = json.dumps(step.get("arguments", {}))
                self.calls.append(ToolCall("", encodable(name), arguments))
            elif isinstance(answer := step.get("answer"), str):
                self._answer(encodable(answer))
        except (ValueError, RecursionError):
            # A broken step has neither a call nor an answer, which the model is told.
            if not _STEP_FIELD.search(text) and not text.lstrip().startswith("{"):
                self._answer(text.strip())
