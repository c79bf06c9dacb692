"""PDF: the text of each page, under the headings that the file's bookmarks name."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import Outline, one_line
from serve_app.knowledge.readers.reflow import SENTENCE_ENDS, paragraphs, unhyphenated

MOST_PAGES = 50_000

# A scan may bear this much real text, as a page number or a stamp.
_STAMP_CHARACTERS = 30
_PAGES_NAMED = 10
_BOOKMARKS_A_PAGE = 100
# No two threads may be in PDFium at once, even for different files.
_PDFIUM = threading.Lock()

_Bookmark = tuple[int, str]


def read(file: File) -> list[Document]:
    texts, scans = [], []
    with _opened(file.content) as pdf:
        with _PDFIUM:
            count, bookmarks = len(pdf), _bookmarks(pdf)
            title = one_line(pdf.get_metadata_value("Title"))
        if count > MOST_PAGES:
            raise HeadwaterError("too-large", f"the file has over {MOST_PAGES:,} pages; split it")
        for index in range(count):
            with _PDFIUM, closing(pdf[index]) as page, closing(page.get_textpage()) as letters:
                texts.append(file.counted(letters.get_text_range().strip()))
                if len(texts[-1]) <= _STAMP_CHARACTERS and _has_picture(page):
                    scans.append(index + 1)
    if scans and not any(texts):
        raise unreadable("the file is scanned: it has pictures but no text; run OCR on it first")
    outline = Outline()
    for index, text in enumerate(unhyphenated(texts)):
        outline.turn_to(index + 1)
        _add_page(outline, text.splitlines(), bookmarks[index])
    # The stated title is often a leftover, such as "Microsoft Word - draft3".
    shown = _letters(title) in _letters("".join(texts[:1]))
    return [file.document(outline.sections(), title if shown else "", _warnings(scans))]


@contextmanager
def _opened(content: bytes) -> Iterator[pdfium.PdfDocument]:
    try:
        with _PDFIUM:
            pdf = pdfium.PdfDocument(content)
        try:
            yield pdf
        finally:
            with _PDFIUM:
                pdf.close()
    except (pdfium.PdfiumError, UnicodeError) as error:
        locked = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        if getattr(error, "err_code", None) in locked:
            raise unreadable("the file is encrypted; save a copy with no password") from None
        raise unreadable("the file is damaged, or is not a PDF") from None


def _has_picture(page: pdfium.PdfPage) -> bool:
    return any(True for _ in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))


def _bookmarks(pdf: pdfium.PdfDocument) -> defaultdict[int, list[_Bookmark]]:
    """The level and the words of each, by the index of its page."""
    found = defaultdict(list)
    for bookmark in pdf.get_toc():
        if place := bookmark.get_dest():
            found[place.get_index()].append((bookmark.level + 1, bookmark.get_title()))
    return found


def _add_page(outline: Outline, lines: list[str], bookmarks: list[_Bookmark]) -> None:
    """A bookmark's section starts at the line that has its words, else as early as it can."""
    start = 0
    keys = [_letters(line) for line in lines] if bookmarks else []
    for level, heading in islice(bookmarks, _BOOKMARKS_A_PAGE):
        key = _letters(heading)
        if key and key in keys[start:]:
            at = keys.index(key, start)
            if start == 0 and at == 1 and not lines[0].rstrip().endswith(SENTENCE_ENDS):
                # A running head, which above the heading would be a passage of its own.
                lines[:2], keys[:2], at = lines[1::-1], keys[1::-1], 0
            outline.add(paragraphs(lines[start:at]))
            heading, start = lines[at], at + 1
        outline.open(level, heading)
    outline.add(paragraphs(lines[start:]))


def _letters(text: str) -> str:
    """A bookmark and its heading differ in numbering, spacing and case."""
    return "".join(filter(str.isalpha, text.casefold()))


def _warnings(scans: list[int]) -> tuple[str, ...]:
    if not scans:
        return ()
    pages = ", ".join(map(str, scans[:_PAGES_NAMED]))
    if len(scans) > _PAGES_NAMED:
        pages += f" and {len(scans) - _PAGES_NAMED:,} more"
    noun = "pages" if len(scans) > 1 else "page"
    return (f"only pictures on {noun} {pages}; any words in them need OCR to be found",)
