"""A schema's `pattern`, matched in linear time.

Python's `re` backtracks while it holds the interpreter, so a pattern as plain as `^(\\w+\\s?)+$`
and one sentence from a model would stop every call in the process.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonschema import ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

# Rust's engine takes these for word edges and set operations. In JSON Schema they are characters.
_READ_OTHERWISE = re.compile(r"\\[<>]|\[[^\]]*(\[|&&|~~|--)")


def check_pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], object]:
    if not _READ_OTHERWISE.search(pattern):
        with suppress(SchemaError):  # it has no lookaround or backreferences
            return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    return re.compile(pattern).search
