"""Cuts a document into passages that stay within a section and fit the embedding model."""

from collections.abc import Callable, Iterator

from semantic_text_splitter import TextSplitter

from serve_app.knowledge.documents import Document, Passage

PASSAGE_CHARACTERS = 800
# The splitter holds the interpreter's lock, so it is given this much text at a time.
_BLOCK_CHARACTERS = 32_000

Fits = Callable[[str], bool]


def split(document: Document, fits: Fits) -> Iterator[Passage]:
    """Blocks. `fits` says whether the embedding model reads a text to its end."""
    for section in document.sections:
        heading = " > ".join(filter(None, dict.fromkeys((document.title, *section.headings))))
        text = section.text
        if not text.strip() or not _leaves_room(heading, fits):
            heading, text = "", f"{heading}\n{text}"
        for block in _blocks(text):
            yield from _cut(Passage(heading, block, section.page), PASSAGE_CHARACTERS, fits)


def _leaves_room(heading: str, fits: Fits) -> bool:
    """Whether the heading is short enough to repeat above each passage: half the window."""
    return len(heading) <= PASSAGE_CHARACTERS // 2 and fits(f"{heading} {heading}")


def _cut(whole: Passage, characters: int, fits: Fits) -> Iterator[Passage]:
    """Cutting by tokens is slow, so this cuts by characters, and again where that was too few."""
    for body in TextSplitter(characters).chunks(whole.body):
        passage = Passage(whole.heading, body, whole.page)
        if len(body) == 1 or fits(passage.text):
            yield passage
        else:
            yield from _cut(passage, len(body) * 2 // 3, fits)


def _blocks(text: str) -> Iterator[str]:
    start = 0
    while (end := start + _BLOCK_CHARACTERS) < len(text):
        gaps = (text.rfind(gap, end - _BLOCK_CHARACTERS // 2, end) for gap in ("\n\n", "\n", " "))
        end = next((gap for gap in gaps if gap >= 0), end)
        yield text[start:end]
        start = end
    yield text[start:]
