"""CSV and TSV, as spreadsheets and programs write them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from statistics import median_high

from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers import tables
from serve_app.knowledge.readers.file import MOST_CHARACTERS, File, unreadable
from serve_app.knowledge.readers.outline import Outline, one_line

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 200_000
_WIDE_ROW = 3
# For a file of one column: no text has this character.
_NO_DELIMITER = "\0"
_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?[,;]*\n', re.IGNORECASE)
# How a value with leading zeros is written, so that Excel keeps them.
_EXCEL_TEXT = re.compile(r'="([^"]*)"')
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?%?")

csv.field_size_limit(MOST_CHARACTERS)


def read(file: File) -> list[Document]:
    text = file.text()
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = "\n" + text[hint.end() :], hint[1]
    else:
        usual_first = "\t,;|" if file.ending == ".tsv" else ",;\t|"
        delimiter = max(_NO_DELIMITER + usual_first, key=lambda mark: _fitness(text, mark))
    rows = _rows(text, delimiter)
    sample = list(islice(rows, _SAMPLE_ROWS))
    outline = Outline()
    if sample:
        at = _header_position(sample)
        if _is_numbers(sample[at]):
            body: Iterator[str] = map(tables.plain, chain(sample[at:], rows))
        else:
            body = tables.named(file, sample[at], chain(sample[at + 1 :], rows))
        for paragraph in chain(map(tables.plain, sample[:at]), body):
            outline.add(paragraph)
    return [file.document(outline.sections())]


def _is_numbers(row: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in map(str.strip, row) if cell)


def _fitness(text: str, delimiter: str) -> tuple[int, bool]:
    """With no header, commas part rows such as `1,5;2,5` as evenly as semicolons do."""
    first_row = text[:_SAMPLE_CHARACTERS].lstrip().partition("\n")[0].split(delimiter)
    return _regularity(text, delimiter), _is_numbers(first_row)


def _regularity(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter parts into one same number of columns."""
    rows = csv.reader(
        io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=delimiter, skipinitialspace=True
    )
    widths = Counter(len(row) for row in islice(rows, _SAMPLE_ROWS) if row)
    # In a list of one column, a comma in a few of the values parts nothing.
    single = widths.pop(1, 0)
    return max(widths.values()) if widths.total() * 4 > single else 0


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    for row in _cells(text, delimiter):
        cells = [one_line(m[1] if (m := _EXCEL_TEXT.fullmatch(cell)) else cell) for cell in row]
        if any(cells):
            yield cells


def _cells(text: str, delimiter: str) -> Iterator[list[str]]:
    """Strict, since an unclosed quote would else swallow the rows below it."""
    lines = io.StringIO(text)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start, number = 0, 1
    while True:
        with suppress(csv.Error):
            for row in rows:
                yield row
                start, number = lines.tell(), number + 1 + "".join(row).count("\n")
            return
        # A row that is not valid CSV is still clear if its quotes hide no delimiter.
        lines.seek(start)
        row = lines.readline().split(delimiter)
        if delimiter != "\t" and any(
            cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in row
        ):
            raise unreadable(f'line {number} has a stray quote; inside quotes, write it as ""')
        yield row
        start, number = lines.tell(), number + 1


def _header_position(rows: list[list[str]]) -> int:
    """Titles and notes above a header fill few of the table's columns."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = median_high([count for count in filled if count > 1] or [1])
    # The column of a data frame's index has no name.
    return next(
        at for at, row in enumerate(rows) if filled[at] + (not row[0]) >= min(usual, _WIDE_ROW)
    )
