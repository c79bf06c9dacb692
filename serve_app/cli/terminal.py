"""The answer goes to stdout and all else to stderr, with no say over the terminal for either."""

import os
import sys
from collections.abc import Iterable
from typing import Self, TextIO

# Every escape sequence starts with one of these, so dropping them works across chunk borders too.
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n"), ord("\t")})
_ERASE_LINE = "\r\x1b[K"


class InputError(Exception):
    """The command cannot use what it was given."""


class Terminal:
    def __init__(self) -> None:
        self._answer_is_shown = sys.stdout.isatty()
        self._can_redraw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._open_lines: set[TextIO] = set()
        self._has_status = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end_lines()

    def answer(self, text: str) -> None:
        if text:
            self._end_line(sys.stderr)
            self._write(sys.stdout, text.translate(_CONTROLS) if self._answer_is_shown else text)

    def row(self, *cells: object) -> None:
        """A line of a listing, with tabs between its cells."""
        self.answer("\t".join(_one_line(cell).replace("\t", " ") for cell in cells) + "\n")

    def table(self, headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        """Aligned columns. None is shown as a dash."""
        table = [["-" if c is None else _one_line(c) for c in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            self.row("  ".join(map(str.ljust, cells, widths)).rstrip())

    def aside(self, text: str) -> None:
        """Running text that is no part of the answer."""
        self._write(sys.stderr, text.translate(_CONTROLS))

    def note(self, line: object) -> None:
        self.end_lines()
        self.aside(f"{_one_line(line)}\n")

    def failure(self, cause: object) -> None:
        self.note(f"headwater: {cause}")

    def status(self, line: str) -> None:
        """Shown on a terminal until the next output, and left out of logs."""
        if self._can_redraw and not self._open_lines:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(_ERASE_LINE, _one_line(line)[: width - 1], sep="", end="", file=sys.stderr)
            sys.stderr.flush()
            self._has_status = True

    def end_lines(self) -> None:
        self._erase_status()
        self._end_line(sys.stdout)
        self._end_line(sys.stderr)

    def _end_line(self, stream: TextIO) -> None:
        if stream in self._open_lines:
            self._write(stream, "\n")

    def _erase_status(self) -> None:
        if self._has_status:
            self._has_status = False
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _write(self, stream: TextIO, text: str) -> None:
        if not text:
            return
        self._erase_status()
        self._open_lines.discard(stream)
        stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
        stream.buffer.flush()
        if not text.endswith("\n"):
            self._open_lines.add(stream)


def _one_line(line: object) -> str:
    return " ".join(str(line).splitlines()).translate(_CONTROLS)
