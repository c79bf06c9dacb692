"""A table's rows as text that can be understood far from its header."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from serve_app.knowledge.readers.file import File


def plain(row: Sequence[str]) -> str:
    return " | ".join(filter(None, row))


def named(file: File, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The header, then each row with every value after the name of its column."""
    yield plain(header)
    for row in rows:
        cells = zip_longest(header[: len(row)], row)
        yield "; ".join(
            file.counted(f"{name}: {value}") if name else value for name, value in cells if value
        )
