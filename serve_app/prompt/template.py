"""A template, and its file: optional YAML front matter, then the prompt in Jinja."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from serve_app.decoding import decode
from serve_app.errors import HeadwaterError, describe
from serve_app.prompt.json_reply import checked_against, validator_of, value_of, values_of
from serve_app.prompt.parts import JinjaPart, Part, broken, confined
from serve_app.service import Reply

MAX_FILE_BYTES = 1_000_000
_RULE = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)

ResponseType = Literal["text", "json", "jsonl"]


class _FrontMatter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    system: str = ""
    response_type: ResponseType | None = Field(None, alias="response-type")
    json_schema: dict[str, JsonValue] | None = Field(None, alias="schema")


@dataclass(frozen=True)
class Template:
    """`schema` constrains the model, and its reply is checked against `reply_schema`."""

    name: str
    system: Part | None
    prompt: Part
    response_type: ResponseType
    schema: dict[str, Any] | None
    reply_schema: dict[str, Any] | None

    @property
    def gives_json(self) -> bool:
        return self.response_type != "text"

    async def render(
        self, variables: Mapping[str, Any], preface: Part | None = None
    ) -> tuple[str, str]:
        """The system text, which starts with `preface`, and the prompt."""
        texts = [await part.render(variables) for part in (preface, self.system) if part]
        prompt = await self.prompt.render(variables)
        if not prompt.strip():
            raise HeadwaterError("invalid-request", f"{self.name} gave an empty prompt")
        return "\n\n".join(filter(None, texts)), prompt

    async def read(self, reply: Reply) -> Any:
        """The JSON value of the model's reply. Patterns and references can make a check endless."""
        read = values_of if self.response_type == "jsonl" else value_of
        if self.reply_schema is None:
            return await asyncio.to_thread(read, reply, None)
        doing = f"{self.name}: checking the reply against the schema"
        schema = json.dumps(self.reply_schema)
        return await confined(doing, checked_against, schema, read, reply)


def read_file(filename: str, content: bytes) -> Template:
    """A file that is broken raises `HeadwaterError`, with its name and the line."""
    if len(content) > MAX_FILE_BYTES:
        raise broken(filename, f"it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        text = decode(content)
    except HeadwaterError as error:
        raise broken(filename, error.message) from None
    header, body = _split(filename, text)
    settings, lines = _read_front_matter(filename, header)

    schema = settings.json_schema
    response_type = settings.response_type or ("text" if schema is None else "json")
    if schema is not None and response_type == "text":
        raise broken(filename, "a schema needs `response-type: json`", lines["response-type"])
    try:
        if schema is not None:
            validator_of(schema)
    except ValueError as error:
        raise broken(filename, f"bad schema: {error}", lines.get("schema")) from None

    system = JinjaPart(filename, settings.system, lines.get("system", 1))
    prompt = JinjaPart(filename, body.rstrip(), text.count("\n") - body.count("\n") + 1)
    constraint = schema if response_type == "json" else None
    return Template(filename, system, prompt, response_type, constraint, schema)


def _split(filename: str, text: str) -> tuple[str, str]:
    """The front matter, after blank lines that keep its line numbers true, and the body."""
    before, *rest = _RULE.split(text, maxsplit=2)
    if before.strip() or not rest:
        return "", text
    if len(rest) == 1:
        raise broken(filename, "the front matter has no closing `---`", before.count("\n") + 1)
    return "\n" * (before.count("\n") + 1) + rest[0], rest[1]


def _read_front_matter(filename: str, header: str) -> tuple[_FrontMatter, dict[str, int]]:
    """The settings, and the line on which the value of each one starts."""
    try:
        for token in yaml.scan(header):
            # Aliases let a small file stand for a schema of any size.
            if isinstance(token, yaml.AliasToken):
                raise broken(filename, "use $ref, not a YAML alias", _line(token.start_mark))
        settings, tree = yaml.safe_load(header), yaml.compose(header, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        cause = f"the front matter is not YAML: {error.problem}"
        raise broken(filename, cause, _line(error.problem_mark)) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise broken(filename, f"bad front matter: {' '.join(str(error).split())}") from None
    if tree is None:
        return _FrontMatter.model_validate({}), {}
    if not isinstance(settings, dict):
        cause = "the front matter must hold `key: value` lines"
        raise broken(filename, cause, _line(tree.start_mark))
    lines = {
        key.value: value.start_mark.line + (2 if getattr(value, "style", "") in ("|", ">") else 1)
        for key, value in tree.value
    }
    try:
        return _FrontMatter.model_validate(settings), lines
    except ValidationError as error:
        raise broken(filename, describe(error), lines.get(error.errors()[0]["loc"][0])) from None


def _line(mark: Any) -> int | None:
    return mark.line + 1 if mark else None
