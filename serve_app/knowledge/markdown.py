"""Finds the title and the sections of a Markdown text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from serve_app.knowledge.documents import Section

# A longer one is a paragraph that happens to stand above a rule.
LONGEST_HEADING = 200
LINES_AT_ONCE = 2000

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?\n---[ \t]*(?=\n|\Z)", re.DOTALL)


class _Heading(NamedTuple):
    level: int
    text: str
    first_line: int
    next_line: int


def outline(text: str) -> tuple[str, list[Section]]:
    """The title, which is "" if no first-level heading comes first, and the sections."""
    lines = text.split("\n")
    # The dashes that close front matter would make a heading of its last lines.
    front_matter = _FRONT_MATTER.match(text)
    headings = list(_headings(lines, front_matter[0].count("\n") + 1 if front_matter else 0))
    end = _Heading(0, "", len(lines), len(lines))
    sections = []
    above: list[_Heading] = []
    start = 0
    for heading in (*headings, end):
        body = "\n".join(lines[start : heading.first_line])
        # A heading with nothing under it is still text that somebody may look for.
        if body.strip() or (above and above[-1].level >= heading.level):
            sections.append(Section(body, tuple(outer.text for outer in above)))
        above = [*(outer for outer in above if outer.level < heading.level), heading]
        start = heading.next_line
    return headings[0].text if headings and headings[0].level == 1 else "", sections


def _headings(lines: list[str], start: int) -> Iterator[_Heading]:
    """Parses a stretch at a time, since the tokens of a whole file are many times its size."""
    stretch = LINES_AT_ONCE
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
