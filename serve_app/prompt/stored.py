"""The templates and the system text that are set while the server runs. They are in Ibis."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.prompt.json_reply import validator_of
from serve_app.prompt.parts import IbisPart, Part, broken
from serve_app.prompt.template import MAX_FILE_BYTES, ResponseType, Template

PROMPT = "prompt"
SYSTEM_KEY = "system"
TEMPLATE_PREFIX = "template."


class _Record(msgspec.Struct, rename="kebab"):
    prompt: str
    response_type: ResponseType = "text"
    schema: dict[str, Any] | None = None


def _part(name: str, source: str) -> Part:
    if len(source) > MAX_FILE_BYTES:
        raise broken(name, f"it is longer than {MAX_FILE_BYTES:,} characters")
    return IbisPart(name, source)


def read_system(stored: str) -> Part:
    """Raises HeadwaterError."""
    return _part(SYSTEM_KEY, _decode(SYSTEM_KEY, stored, str))


def read_template(template_id: str, stored: str) -> Template:
    """Raises HeadwaterError, which names the construct that is not supported."""
    record: _Record = _decode(template_id, stored, _Record)
    schema = None if record.response_type == "text" else record.schema or None
    try:
        if schema is not None:
            validator_of(schema)
    except (ValueError, RecursionError) as error:
        raise broken(template_id, f"bad schema: {error}") from None
    # These were written for a server that only checks the reply, and providers refuse most others.
    constrains = record.response_type == "json" and schema and schema.get("type") == "object"
    prompt = _part(template_id, record.prompt)
    constraint = schema if constrains else None
    return Template(template_id, None, prompt, record.response_type, constraint, schema)


def _decode(name: str, stored: str, shape: type) -> Any:
    try:
        return msgspec.json.decode(stored, type=shape)
    except (ValueError, RecursionError) as error:
        raise broken(name, f"its record is not right: {error}") from None


class StoredTemplates:
    """A broken entry fails only its own id. An unchanged one is not compiled again."""

    def __init__(self, entries: Mapping[str, str], before: "StoredTemplates | None") -> None:
        self._entries = entries
        self._compiled: dict[str, Any] = {}
        for key, stored in entries.items():
            if before and before._entries.get(key) == stored and key in before._compiled:
                self._compiled[key] = before._compiled[key]
            elif key == SYSTEM_KEY:
                self._compiled[key] = _or_error(read_system, stored)
            elif key.startswith(TEMPLATE_PREFIX):
                name = key.removeprefix(TEMPLATE_PREFIX)
                self._compiled[key] = _or_error(read_template, name, stored)
        self.system: Part | HeadwaterError | None = self._compiled.get(SYSTEM_KEY)
        self.templates: dict[str, Template | HeadwaterError] = {
            key.removeprefix(TEMPLATE_PREFIX): template
            for key, template in self._compiled.items()
            if key != SYSTEM_KEY
        }


def _or_error(read: Callable[..., Any], *arguments: str) -> Any:
    try:
        return read(*arguments)
    except HeadwaterError as error:
        return error
