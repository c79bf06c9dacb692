"""Piped input."""

import re
import select
import sys

from serve_app.cli.terminal import InputError
from serve_app.limits import MAX_REQUEST_BYTES

NAME = "-"
_PLAIN_ASCII = re.compile(rb"[\t\n -~]*")


def read_bytes(limit: int) -> bytes:
    """Reads one byte past the limit, so that the caller can tell."""
    return sys.stdin.buffer.read(limit + 1) if sys.stdin else b""


def read_text() -> str:
    data = read_bytes(MAX_REQUEST_BYTES)
    if len(data) > MAX_REQUEST_BYTES:
        raise InputError(f"stdin holds more than {MAX_REQUEST_BYTES >> 20} MiB")
    if _PLAIN_ASCII.fullmatch(data):
        return data.decode().rstrip("\n")
    from serve_app.decoding import decode  # Loading it nearly doubles the command's start-up.

    return decode(data).rstrip("\n")


def text_or_input(text: str | None, what: str) -> str:
    """The argument; or stdin, if the argument names it or is left out of a pipeline."""
    if text == NAME or (text is None and _is_redirected()):
        text = read_text()
    if not text or text.isspace():
        raise InputError(f"no {what}: give it as an argument, or pipe it in")
    return text


def is_waiting() -> bool:
    """Whether input is there to read. Parents often leave a pipe open that they never write to."""
    if not _is_redirected():
        return False
    try:
        if sys.stdin.seekable() and sys.stdin.buffer.tell():
            return False  # A `while read` loop is partway through this file.
        return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.buffer.peek(1))  # type: ignore[union-attr]
    except OSError:
        return False  # Not open for reading, as under nohup.


def _is_redirected() -> bool:
    return sys.stdin is not None and not sys.stdin.isatty()
