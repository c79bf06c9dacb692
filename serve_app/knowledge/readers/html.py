"""HTML: the text that a page shows, in sections by its headings."""

import re
from collections.abc import Iterator

from lxml import etree

from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers import tables
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import Outline, one_line

Element = etree._Element

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_NOT_CONTENT = ("title", "script", "style", "template", "noscript", "iframe", "svg", "nav")
_BLOCK = re.compile(
    "address|article|aside|blockquote|body|button|caption|center|d[dlt]|details|div|fieldset"
    "|figcaption|figure|footer|form|h[1-6r]|header|legend|li|main|[ou]l|option|p|pre|section"
    "|summary|table|t[dhr]"
)
_SPACES = re.compile(r"\s+")
# libxml2 drops what follows these, where browsers show it.
_PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_PERMALINKS = {"¶", "#", "§", "🔗"}


def read(file: File) -> list[Document]:
    page = _parse(file.text())
    title = one_line(page.findtext("head/title") or "")
    outline = _outline_of(file, page)
    return [file.document(outline.sections(), title or outline.title)]


def _parse(markup: str) -> Element:
    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True, no_network=True
    )
    page = etree.fromstring(f"{_PAGE_END.sub('', markup)}<p>".encode(), parser)
    if parser.error_log.filter_from_fatals():
        raise unreadable("the file is damaged, or nests its elements over 2,000 deep")
    return etree.Element("html") if page is None else page


def _outline_of(file: File, page: Element) -> Outline:
    outline = Outline()
    for block in _blocks(file, page):
        if isinstance(block, str):
            outline.add(block)
        else:
            outline.open(_HEADINGS.index(block.tag) + 1, _text_of(block))
    return outline


def _text_of(element: Element) -> str:
    """On one line."""
    return one_line(" ".join(map(str, _blocks(None, element))))


def _blocks(file: File | None, root: Element) -> Iterator[str | Element]:
    """Paragraphs, and the elements of headings. Without a file, headings and tables are text."""
    run: list[str] = []
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = str(element.tag)
        if _BLOCK.fullmatch(tag):
            yield "\n".join(map(one_line, "".join(run).split("\n")))
            run = []
        if event == "end":
            run.append("" if element is root else _SPACES.sub(" ", element.tail or ""))
        elif tag in _NOT_CONTENT or (tag == "a" and element.text in _PERMALINKS):
            walk.skip_subtree()
        elif file and (whole := _as_a_whole(file, element)):
            yield from whole
            walk.skip_subtree()
        else:
            run += (_stand_in(element), _SPACES.sub(" ", element.text or ""))
    yield one_line("".join(run))


def _stand_in(element: Element) -> str:
    match element.tag:
        case "br":
            return "\n"
        case "img":
            return f" {one_line(element.get('alt', ''))} "
        case "sup" if (element.text or "").lstrip("-−").isdigit():
            return "^"  # else 10 to the 6th would read 106
    return ""


def _as_a_whole(file: File, element: Element) -> list[str | Element]:
    """Nothing for an element that is read piece by piece, such as one that lays out others."""
    if element.tag not in (*_HEADINGS, "pre", "table"):
        return []
    if next(element.iterdescendants("table", "pre", *_HEADINGS), None) is not None:
        return []
    if element.tag == "table":
        return [*_table(file, element)]
    if element.tag == "pre":
        for line_break in element.iter("br"):
            line_break.text = "\n"
        return ["".join(element.itertext())]
    return [element]


def _table(file: File, table: Element) -> Iterator[str]:
    cells = [row.findall("*") for row in table.iter("tr")]
    rows = [[_text_of(cell) for cell in row] for row in cells]
    captions = [_text_of(caption) for caption in table.findall("caption")]
    # Text that is in no cell, or in two, shows that the table is only there for the layout.
    if " ".join(filter(None, (*captions, *(text for row in rows for text in row)))) != _text_of(
        table
    ):
        return
    yield from captions
    merged = table.xpath("boolean(.//*[@colspan > 1 or @rowspan > 1])")
    if rows and not merged and all(cell.tag == "th" for cell in cells[0] if _text_of(cell)):
        yield from tables.named(file, rows[0], rows[1:])
    else:
        yield from map(tables.plain, rows)
