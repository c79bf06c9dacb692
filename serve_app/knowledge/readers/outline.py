"""Gathers headings and paragraphs, in reading order, into sections."""

from serve_app.knowledge.documents import Section

# A longer one is a paragraph that happens to be marked as a heading.
LONGEST_HEADING = 200


def one_line(text: str) -> str:
    return " ".join(text.split())


class Outline:
    def __init__(self) -> None:
        self._sections: list[Section] = []
        self._above: list[tuple[int, str]] = []
        self._paragraphs: list[str] = []
        self._page: int | None = None
        self._heading_is_unused = False
        # The first heading, if it is of the highest rank.
        self.title = ""

    def add(self, paragraph: str) -> None:
        if paragraph.strip():
            self._paragraphs.append(paragraph.strip("\n"))

    def open(self, level: int, heading: str) -> None:
        """Starts a section. Level 1 is the outermost, but for a title at level 0."""
        heading = one_line(heading)
        if not 0 < len(heading) <= LONGEST_HEADING:
            self.add(heading)
            return
        if not self._above and level <= 1:
            self.title = heading
        outer = [above for above in self._above if above[0] < level]
        self._close(heading_ends=outer != self._above)
        self._above, self._heading_is_unused = [*outer, (level, heading)], True

    def turn_to(self, page: int) -> None:
        self._close(heading_ends=False)
        self._page = page

    def sections(self) -> list[Section]:
        self._close(heading_ends=True)
        return self._sections

    def _close(self, heading_ends: bool) -> None:
        # A heading with nothing under it is still text that somebody may look for.
        if self._paragraphs or (heading_ends and self._heading_is_unused):
            headings = tuple(heading for _, heading in self._above)
            self._sections.append(Section("\n\n".join(self._paragraphs), headings, self._page))
            self._paragraphs, self._heading_is_unused = [], False
