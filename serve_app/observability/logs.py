"""Puts the request id on log lines, and keeps the text of errors, which may quote a prompt, off."""

import logging
import os
from collections.abc import Iterator
from functools import cache
from traceback import format_tb
from typing import Any

from serve_app.errors import HeadwaterError, SetupError
from serve_app.observability.scope import began_in_a_request, current_request_id

TEXT_VARIABLE = "HEADWATER_LOG_ERROR_TEXT"
# These log only what a store says of its files, which an operator needs whole.
_STORAGE = (
    "serve_app.stored.",
    "serve_app.knowledge.library",
    "serve_app.knowledge.writing",
    "serve_app.knowledge.kept.records",
    "serve_app.trustgraph.bus.ledger",
)
# It works for requests, but outside their context.
_TRUNK = "deployments.trunk."


@cache
def install() -> None:
    """For a replica's whole process, so that it holds for every library and every handler."""
    make = logging.getLogRecordFactory()
    keeps_text = os.environ.get(TEXT_VARIABLE) == "1"

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if not keeps_text:
            _withhold_error_text(record)
        if request_id := current_request_id():
            printable = repr(request_id)[1:-1]
            record.msg = (
                f"[{printable.replace('%', '%%') if record.args else printable}] {record.msg}"
            )
        return record

    logging.setLogRecordFactory(make_record)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")


def _withhold_error_text(record: logging.LogRecord) -> None:
    name = record.name or ""
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info, record.exc_text = None, "".join(_trace(error, set())).rstrip()
        if name == "asyncio":  # its further lines quote the error
            record.msg = str(record.msg).partition("\n")[0]
    if (began_in_a_request() or name.startswith(_TRUNK)) and not name.startswith(_STORAGE):
        record.msg = _without_text(record.msg)
        if isinstance(record.args, tuple):
            record.args = tuple(map(_without_text, record.args))


def _without_text(value: object) -> object:
    kind = type(value).__name__
    match value:
        case HeadwaterError():
            return f"{kind}: {value.code}"
        case OSError(errno=int(number)) if number > 0:
            return f"{kind}: {os.strerror(number)}"
        case ImportError() | NameError() | SetupError():
            return f"{kind}: {value}"
        case BaseException():
            return kind
    return value


def _trace(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__ or error.__context__, *members):
        if cause and id(cause) not in seen:
            yield from _trace(cause, seen)
            yield "\nThat led to:\n"
    yield "Traceback (most recent call last):\n"
    yield from format_tb(error.__traceback__)
    yield f"{_without_text(error)}\n"
