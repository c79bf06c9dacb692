"""Finds the title and the sections of a Markdown text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from serve_app.knowledge.documents import Section

# A longer one is a paragraph that happens to stand above a rule.
LONGEST_HEADING = 200

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?=[\w-]+:).*?\n---[ \t]*(\n|\Z)", re.DOTALL)


class _Heading(NamedTuple):
    level: int
    text: str
    first_line: int
    next_line: int


def outline(text: str) -> tuple[str, list[Section]]:
    """The title, which is "" if no first-level heading comes first, and the sections."""
    headings = list(_headings(text))
    lines = text.split("\n")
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


def _headings(text: str) -> Iterator[_Heading]:
    if front_matter := _FRONT_MATTER.match(text):
        # Its closing dashes would make a heading of its last lines.
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    tokens = _PARSER.parse(text)
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            words = " ".join(tokens[index + 1].content.split())
            if 0 < len(words) <= LONGEST_HEADING:
                yield _Heading(int(token.tag[1]), words, *token.map)
