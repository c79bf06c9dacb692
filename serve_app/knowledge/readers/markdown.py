"""Markdown, in sections by its headings."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers.file import File
from serve_app.knowledge.readers.outline import LONGEST_HEADING, Outline

LINES_AT_ONCE = 2000

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[ \t]*\n(?=(?:#.*\n)*[\w-]+ ?[:=])(?P<fields>(?s:.*?))\n\1[ \t]*(?=\n|\Z)"
)
_TITLE_FIELD = re.compile(r"""^title ?[:=] *(["']?)(\w.{0,200}?)\1[ \t]*$""", re.MULTILINE)
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]{1,100};base64,[\w+/=]+")


class _Heading(NamedTuple):
    level: int
    text: str
    first_line: int
    next_line: int


def read(file: File) -> list[Document]:
    text = _EMBEDDED_FILE.sub("", file.text())
    outline, title = Outline(), ""
    if front_matter := _FRONT_MATTER.match(text):
        outline.add(front_matter["fields"])
        text = text[front_matter.end() :]
        if field := _TITLE_FIELD.search(front_matter["fields"]):
            title = field[2]
    lines, start = text.split("\n"), 0
    for heading in _headings(lines):
        outline.add("\n".join(lines[start : heading.first_line]))
        outline.open(heading.level, heading.text)
        start = heading.next_line
    outline.add("\n".join(lines[start:]))
    return [file.document(outline.sections(), title or outline.title)]


def _headings(lines: list[str]) -> Iterator[_Heading]:
    """Parses a stretch at a time, since the tokens of a whole file are many times its size."""
    start, stretch = 0, LINES_AT_ONCE
    while start < len(lines):
        tokens = _PARSER.parse("\n".join(lines[start : start + stretch]))
        blocks = [(at, t.map) for at, t in enumerate(tokens) if t.level == 0 and t.map]
        settled = stretch
        if blocks and start + stretch < len(lines):
            # The last block may go on, so the next stretch begins with it.
            _, (settled, _) = blocks.pop()
        for at, (first, after) in blocks:
            if tokens[at].type == "heading_open":
                words = " ".join(tokens[at + 1].content.split())
                if 0 < len(words) <= LONGEST_HEADING:
                    yield _Heading(int(tokens[at].tag[1]), words, start + first, start + after)
        start += settled
        stretch = LINES_AT_ONCE if settled else stretch * 4
