"""A prompt or a system text, which is filled in within limits of size, memory and time.

A child process imports this, so it stays light.
"""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import jinja2

from serve_app.confinement import Confinement, TooMuchMemoryError, TooMuchTimeError
from serve_app.errors import HeadwaterError
from serve_app.prompt import budget
from serve_app.prompt.ibis.tags import IbisError, compile_ibis
from serve_app.prompt.sandbox import compile_template

MAX_SECONDS = 2.0
MAX_MEMORY_BYTES = 512 * 2**20

T = TypeVar("T")

_CHILDREN = Confinement(at_once=4)


async def confined(doing: str, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return await _CHILDREN.run(
            function, *arguments, memory=MAX_MEMORY_BYTES, seconds=MAX_SECONDS
        )
    except TooMuchTimeError:
        limit = f"{MAX_SECONDS:g} seconds"
    except TooMuchMemoryError:
        limit = f"{MAX_MEMORY_BYTES >> 20} MiB of memory"
    raise HeadwaterError("too-large", f"{doing} took over {limit}")


def broken(filename: str, cause: str, line: int | None = None) -> HeadwaterError:
    return HeadwaterError("internal", f"broken template {_place(filename, line)}: {cause}")


def _place(filename: str, line: int | None) -> str:
    return f"{filename}, line {line}" if line else filename


class Part(ABC):
    """It knows where in its file it starts. A source that is broken raises `HeadwaterError`."""

    def __init__(self, name: str, source: str, first_line: int = 1) -> None:
        self._name, self._source, self._first_line = name, source, first_line
        self._fill = self._compile()

    def __reduce__(self) -> tuple[Any, ...]:
        return _compiled, (type(self), self._name, self._source, self._first_line)

    @abstractmethod
    def _compile(self) -> budget.Filler: ...

    @abstractmethod
    def _line_of(self, error: Exception) -> int | None: ...

    async def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return budget.on_trial(self._fill, variables)
        except budget.TrialOverError:
            pass
        except Exception as error:
            raise self._explain(error) from None
        return await confined(f"{self._name}: filling it in", self._render_in_child, variables)

    def _render_in_child(self, variables: Mapping[str, Any]) -> str:
        try:
            return self._fill(variables)
        except MemoryError:
            raise
        except Exception as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> HeadwaterError:
        place = _place(self._name, self._line_of(error))
        match error:
            case budget.TooLargeError():
                limit = f"{budget.MAX_CHARACTERS:,} characters"
                return HeadwaterError("too-large", f"{place}: the prompt grew beyond {limit}")
            case jinja2.UndefinedError():
                return HeadwaterError("invalid-request", f"{place}: missing variable: {error}")
        return HeadwaterError("invalid-request", f"{place}: {error!s:.200}")


@lru_cache(maxsize=64)
def _compiled(kind: type[Part], name: str, source: str, first_line: int) -> Part:
    return kind(name, source, first_line)


class JinjaPart(Part):
    def _compile(self) -> budget.Filler:
        try:
            return compile_template(self._source).render
        except jinja2.TemplateSyntaxError as error:
            line = self._first_line - 1 + error.lineno
            raise broken(self._name, str(error.message), line) from None
        except (RecursionError, SyntaxError):  # Python's own limits on nesting
            raise broken(self._name, "it is nested too deeply") from None

    def _line_of(self, error: Exception) -> int | None:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
        return self._first_line - 1 + lines[-1] if lines else None


class IbisPart(Part):
    def _compile(self) -> budget.Filler:
        try:
            return compile_ibis(self._source)
        except IbisError as error:
            raise broken(self._name, str(error), error.line) from None

    def _line_of(self, error: Exception) -> int | None:
        return error.line if isinstance(error, IbisError) else None
