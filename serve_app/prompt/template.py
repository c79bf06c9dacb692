"""A template, and its file: optional YAML front matter, then the prompt in Jinja."""

import asyncio
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jinja2
import yaml
from jsonschema.protocols import Validator
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from serve_app.decoding import decode
from serve_app.errors import HeadwaterError, describe
from serve_app.prompt import sandbox
from serve_app.prompt.json_reply import validator_of

MAX_FILE_BYTES = 1_000_000
MAX_RENDER_SECONDS = 2.0
_SECONDS_ON_THE_LOOP = 0.002
_RULE = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)

ResponseType = Literal["text", "json", "jsonl"]


class _FrontMatter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    system: str = ""
    response_type: ResponseType | None = Field(None, alias="response-type")
    json_schema: dict[str, JsonValue] | None = Field(None, alias="schema")


@dataclass(frozen=True)
class Template:
    """`schema` constrains the model, and `validator` checks its reply."""

    name: str
    system: "Part | None"
    prompt: "Part"
    response_type: ResponseType
    schema: dict[str, Any] | None
    validator: Validator | None

    @property
    def gives_json(self) -> bool:
        return self.response_type != "text"

    async def render(
        self, variables: Mapping[str, Any], preface: "Part | None" = None
    ) -> tuple[str, str]:
        """The system text, which starts with `preface`, and the prompt."""
        texts = [await part.render(variables) for part in (preface, self.system) if part]
        prompt = await self.prompt.render(variables)
        if not prompt.strip():
            raise HeadwaterError("invalid-request", f"{self.name} gave an empty prompt")
        return "\n\n".join(filter(None, texts)), prompt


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
        validator = None if schema is None else validator_of(schema)
    except ValueError as error:
        raise broken(filename, f"bad schema: {error}", lines.get("schema")) from None

    system = _JinjaPart(filename, settings.system, lines.get("system", 1))
    prompt = _JinjaPart(filename, body.rstrip(), text.count("\n") - body.count("\n") + 1)
    constraint = schema if response_type == "json" else None
    return Template(filename, system, prompt, response_type, constraint, validator)


class Part(ABC):
    """A prompt or a system text, which is filled in within the sandbox's limits."""

    def __init__(self, name: str, fill: sandbox.Filler) -> None:
        self._name, self._fill = name, fill

    @abstractmethod
    def line_of(self, error: Exception) -> int | None: ...

    async def render(self, variables: Mapping[str, Any]) -> str:
        try:
            try:
                # Nearly every rendering costs less than handing it to a thread would.
                return sandbox.render(self._fill, variables, _SECONDS_ON_THE_LOOP)
            except sandbox.TooSlowError:
                return await asyncio.to_thread(
                    sandbox.render, self._fill, variables, MAX_RENDER_SECONDS
                )
        except Exception as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> HeadwaterError:
        place = _place(self._name, self.line_of(error))
        match error:
            case sandbox.TooLargeError() | MemoryError():
                limit = f"{sandbox.MAX_CHARACTERS:,} characters"
                return HeadwaterError("too-large", f"{place}: the prompt grew beyond {limit}")
            case sandbox.TooSlowError():
                limit = f"{MAX_RENDER_SECONDS:g} seconds"
                return HeadwaterError("too-large", f"{place}: filling it in took over {limit}")
            case jinja2.UndefinedError():
                return HeadwaterError("invalid-request", f"{place}: missing variable: {error}")
        return HeadwaterError("invalid-request", f"{place}: {error!s:.200}")


class _JinjaPart(Part):
    """It knows where in its file it starts."""

    def __init__(self, filename: str, source: str, first_line: int) -> None:
        self._lines_before = first_line - 1
        try:
            super().__init__(filename, sandbox.compile_template(source).render)
        except jinja2.TemplateSyntaxError as error:
            raise broken(filename, str(error.message), self._lines_before + error.lineno) from None
        except (RecursionError, SyntaxError):  # Python's own limits on nesting
            raise broken(filename, "it is nested too deeply") from None

    def line_of(self, error: Exception) -> int | None:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
        return self._lines_before + lines[-1] if lines else None


def broken(filename: str, cause: str, line: int | None = None) -> HeadwaterError:
    return HeadwaterError("internal", f"broken template {_place(filename, line)}: {cause}")


def _place(filename: str, line: int | None) -> str:
    return f"{filename}, line {line}" if line else filename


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
