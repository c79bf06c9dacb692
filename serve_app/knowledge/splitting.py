"""Cuts a document into passages that stay within a section and fit the embedding model."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from semantic_text_splitter import TextSplitter

from serve_app.knowledge.documents import Document, Passage, Section, Statement

# Paragraphs share a passage up to this length, and what must be cut is cut to about this.
PASSAGE_CHARACTERS = 800
# A section or a paragraph stays whole up to this length, if the model reads that much.
LONGEST_PASSAGE = 2000
# A passage shorter than this, such as a caption, says little without what follows it.
_FRAGMENT = 100
# Room to reach the end of a sentence, without which the last piece would be a scrap.
_SLACK = 150
# The splitter holds the interpreter's lock, so it is given this much text at a time.
_BLOCK_CHARACTERS = 32_000
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")

Fits = Callable[[str], bool]


class _Unit(NamedTuple):
    """A paragraph, or the line of one statement. It is cut only if it is too long alone."""

    text: str
    triples: tuple[Statement, ...] = ()


def split(document: Document, fits: Fits) -> Iterator[Passage]:
    """Blocks. `fits` says whether the embedding model reads a text to its end."""
    for section in document.sections:
        heading = " > ".join(filter(None, dict.fromkeys((document.title, *section.headings))))
        units = _units(section)
        if not section.text.strip() or not _leaves_room(heading, fits):
            heading, units = "", chain([_Unit(heading)], units)
        cutter = _Cutter(heading, section.page, "\n" if section.triples else "\n\n", fits)
        room = LONGEST_PASSAGE if len(section.text) <= LONGEST_PASSAGE else PASSAGE_CHARACTERS
        for group in _grouped((unit for unit in units if unit.text.strip()), room):
            yield from cutter.passages(group)


def _leaves_room(heading: str, fits: Fits) -> bool:
    """Whether the heading is short enough to repeat above each passage: half the window."""
    return len(heading) <= PASSAGE_CHARACTERS // 2 and fits(f"{heading} {heading}")


def _units(section: Section) -> Iterator[_Unit]:
    if section.triples:
        for line, statement in zip(section.text.split("\n"), section.triples, strict=True):
            yield _Unit(line, (statement,))
    else:
        for block in _blocks(section.text):
            yield from (_Unit(paragraph.strip("\n")) for paragraph in _BLANK_LINE.split(block))


def _grouped(units: Iterable[_Unit], room: int) -> Iterator[list[_Unit]]:
    group: list[_Unit] = []
    length = 0
    for unit in units:
        if length >= _FRAGMENT and length + len(unit.text) > room:
            yield group
            group, length = [], 0
        group.append(unit)
        length += len(unit.text) + 2
    if group:
        yield group


@dataclass
class _Cutter:
    """Counting tokens is slow, so this cuts by characters, and again where that was too few."""

    heading: str
    page: int | None
    separator: str
    fits: Fits

    def passages(self, units: Sequence[_Unit]) -> Iterator[Passage]:
        body = self.separator.join(unit.text for unit in units).strip()
        triples = tuple(triple for unit in units for triple in unit.triples)
        passage = Passage(self.heading, body, self.page, triples)
        if len(body) == 1 or (len(body) <= LONGEST_PASSAGE and self.fits(passage.text)):
            yield passage
        elif middle := len(units) // 2:
            yield from self.passages(units[:middle])
            yield from self.passages(units[middle:])
        else:
            for piece in _pieces(body):
                yield from self.passages([_Unit(piece, triples)])
                triples = ()  # a statement with a long value goes with the piece that opens it


def _pieces(text: str) -> Iterator[str]:
    """Two or more, of like length, parted at lines, else sentences, else words."""
    even = len(text) // math.ceil(len(text) / PASSAGE_CHARACTERS)
    splitter = TextSplitter(min(even + _SLACK, len(text) * 2 // 3))
    for block in _blocks(text):
        yield from filter(str.strip, splitter.chunks(block))


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while (end := start + _BLOCK_CHARACTERS) < len(text):
        gaps = (text.rfind(gap, end - _BLOCK_CHARACTERS // 2, end) for gap in ("\n\n", "\n", " "))
        end = next((gap for gap in gaps if gap >= 0), end)
        yield text[start:end]
        start = end
    yield text[start:]
