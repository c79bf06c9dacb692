"""A tool as the loop sees it, whatever runs it."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from pydantic_core import to_json

from serve_app import requests
from serve_app.agent.settings import Argument, ToolSettings
from serve_app.prompt.patterns import check_pattern
from serve_app.service import Stream
from serve_app.tokens import estimate_tokens

_JSON_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_REFERENCE = re.compile(r'"\$ref": "#/(\$defs|definitions)/([^"/]+)')
# jsonschema would match with `re`, which can stop the process. Only a function's schema has
# patterns here, and pydantic checks those of its keys.
_Validator = extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {"pattern": check_pattern, "patternProperties": lambda *_: ()}
)


class ToolError(Exception):
    """A failure that the model is told of, so that it can try something else."""


@dataclass(frozen=True)
class ToolContext:
    """Whom a tool works for. It comes from the request, so the model has no say in it."""

    caller: requests.Caller
    collection: str
    model: str | None = None
    temperature: float | None = None


Runner = Callable[[dict[str, Any], ToolContext], Stream]


class Tool:
    """`run` yields `Text` or `Result`, and may pass on the other events of a service."""

    def __init__(
        self,
        settings: ToolSettings,
        name: str,
        description: str,
        parameters: dict[str, Any],
        run: Runner,
        checks_itself: bool = False,
    ) -> None:
        self.settings, self.name, self.parameters, self.run = settings, name, parameters, run
        description = settings.description or description
        self.declaration = requests.Tool(name=name, description=description, parameters=parameters)
        required = parameters.get("required", [])
        arguments = [
            _summary(argument, _with_definitions(schema, parameters), argument in required)
            for argument, schema in parameters.get("properties", {}).items()
        ]
        self.summary = {"name": name, "description": description, "arguments": arguments}
        self.tokens = estimate_tokens(as_text(self.summary))
        needed = [argument for argument in arguments if argument["required"]]
        is_sole = len(needed) == 1 and needed[0]["type"] == "string"
        self.sole_text_argument: str | None = needed[0]["name"] if is_sole else None
        self._validator = None if checks_itself else _Validator(parameters)

    def check(self, arguments: dict[str, Any]) -> None:
        if self._validator and (problem := best_match(self._validator.iter_errors(arguments))):
            place = "".join(f"{part}: " for part in problem.absolute_path)
            raise ToolError(f"bad arguments: {place}{problem.message}")


def _with_definitions(schema: Any, root: dict[str, Any]) -> Any:
    """The prompt shows each argument alone, where a `$ref` would point at nothing."""
    used: dict[str, dict[str, Any]] = {}
    pending = [schema]
    while pending:
        for section, name in _REFERENCE.findall(json.dumps(pending.pop(), ensure_ascii=False)):
            known = root.get(section)
            if isinstance(known, dict) and name in known and name not in used.get(section, ()):
                used.setdefault(section, {})[name] = known[name]
                pending.append(known[name])
    return schema | used if used and isinstance(schema, dict) else schema


def _summary(name: str, schema: Any, required: bool) -> dict[str, Any]:
    """A type that one word does not describe is given as its JSON Schema."""
    schema = schema if isinstance(schema, dict) else {}
    shape = {k: v for k, v in schema.items() if k not in ("title", "description", "default")}
    is_simple = shape.keys() <= {"type"} and isinstance(shape.get("type", ""), str)
    kind = shape.get("type", "any") if is_simple else json.dumps(shape, ensure_ascii=False)
    description = schema.get("description", "")
    return {"name": name, "type": kind, "description": description, "required": required}


def parameters_of(arguments: Iterable[Argument]) -> dict[str, Any]:
    """TrustGraph's types are free text, so one that JSON lacks takes any value."""
    return {
        "type": "object",
        "properties": {
            each.name: {"description": each.description}
            | ({"type": each.type} if each.type in _JSON_TYPES else {})
            for each in arguments
        },
        "required": [each.name for each in arguments if each.required],
        "additionalProperties": False,
    }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()
