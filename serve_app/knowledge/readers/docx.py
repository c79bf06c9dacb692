"""Word files: headings, paragraphs, tables, text boxes and notes, with tracked changes accepted.

Converters that build the whole file as Python objects stall every stream while those are
collected, so this reads the XML where libxml2 keeps it.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator

from lxml import etree

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers import tables
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import Outline, one_line

Element = etree._Element

MOST_XML_BYTES = 50_000_000

# Word wraps an encrypted file in the container of its old format.
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_DAMAGE = (zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, EOFError, LookupError, ValueError)
# A fallback repeats, for older programs, what stands beside it.
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr"}
_MARKS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "p": "\n"}
# The names of built-in styles are stored in English, whatever the language of Word.
_HEADING_STYLE = re.compile(r"title|heading ([1-9])", re.IGNORECASE)
_BODY_LEVEL = 10


def read(file: File) -> list[Document]:
    if file.content.startswith(_OLD_CONTAINER):
        raise unreadable("the file is encrypted or an old .doc; save it as .docx with no password")
    try:
        parts = _parts(file.content)
        reader = _Reader(file, parts)
        reader.add(parts["officeDocument"].findall("{*}body")[0])
    except (*_DAMAGE, NotImplementedError, OSError):
        raise unreadable("the file is damaged, or is not a Word document") from None
    sections = reader.outline.sections()
    if not sections and parts["officeDocument"].find(".//{*}blip") is not None:
        raise unreadable("the file is scanned: it has pictures but no text; run OCR on it first")
    return [file.document(sections, reader.outline.title)]


def _parts(content: bytes) -> dict[str, Element]:
    """The XML that holds text or styles, by its role."""
    parts: dict[str, Element] = {}
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    room = MOST_XML_BYTES

    def parsed(name: str) -> Element:
        nonlocal room
        part = archive.getinfo(name)
        if part.flag_bits & 1:
            raise unreadable("the file is encrypted; save a copy with no password")
        if (room := room - part.file_size) < 0:
            cause = f"the file unpacks to over {MOST_XML_BYTES // 10**6} MB; split it"
            raise HeadwaterError("too-large", cause)
        with archive.open(part) as packed:
            return etree.parse(packed, parser).getroot()

    def follow_links(source: str, roles: tuple[str, ...]) -> None:
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        for link in parsed(listing) if listing in archive.namelist() else ():
            role = link.get("Type", "").rpartition("/")[2]
            if role in roles and role not in parts:
                path = posixpath.normpath(posixpath.join(folder, link.get("Target", "")))
                parts[role] = parsed(path := path.lstrip("/"))
                if role == "officeDocument":
                    follow_links(path, ("styles", "footnotes", "endnotes"))

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        follow_links("", ("officeDocument",))
    return parts


class _Reader:
    def __init__(self, file: File, parts: dict[str, Element]) -> None:
        self.outline = Outline()
        self._file = file
        self._notes = {
            (f"{_name(note)}Reference", _attribute(note, "id")): note
            for role in ("footnotes", "endnotes")
            for note in parts.get(role, ())
        }
        self._levels: dict[str, int] = {}
        # Word lists a style after the one that it is based on.
        for style in parts.get("styles", ()):
            if built_in := _HEADING_STYLE.fullmatch(_value(style, "{*}name")):
                level = int(built_in[1] or 0)
            else:
                level = self._level(style, "{*}basedOn")
            self._levels[_attribute(style, "styleId")] = level
        self._levels.pop("", None)

    def add(self, container: Element) -> None:
        for element in container:
            name = _name(element)
            if name == "p":
                if (level := self._level(element, "{*}pPr/{*}pStyle")) < _BODY_LEVEL:
                    self.outline.open(level, self._text(element))
                else:
                    self.outline.add(self._text(element))
            elif name == "tbl" and self._holds_data(element):
                for row in self._rows(element):
                    self.outline.add(row)
            elif name == "altChunk":
                raise unreadable("the file embeds another one; open it in Word and save it again")
            elif name not in _UNSEEN:
                self.add(element)

    def _level(self, element: Element, style: str) -> int:
        if stated := _value(element, "{*}pPr/{*}outlineLvl"):
            return int(stated) + 1
        return self._levels.get(_value(element, style), _BODY_LEVEL)

    def _holds_data(self, table: Element) -> bool:
        """One with tables or headings in it lays out the page."""
        styles = (_attribute(style, "val") for style in table.iter("{*}pStyle"))
        has_heading = any(self._levels.get(style, _BODY_LEVEL) < _BODY_LEVEL for style in styles)
        return not has_heading and table.find(".//{*}tbl") is None

    def _rows(self, table: Element) -> Iterator[str]:
        rows = [
            [one_line(self._text(cell)) for cell in row.iter("{*}tc")]
            for row in table.iter("{*}tr")
        ]
        aligned = next(table.iter("{*}gridSpan", "{*}gridBefore"), None) is None
        # Few authors mark a header row. Two columns are as often names beside values.
        if rows and aligned and (len(rows[0]) > 2 or table.find(".//{*}tblHeader") is not None):
            return tables.named(self._file, rows[0], rows[1:])
        return map(tables.plain, rows)

    def _text(self, root: Element, with_notes: bool = True) -> str:
        pieces = []
        walk = etree.iterwalk(root, events=("start",))
        for _, element in walk:
            name = _name(element)
            if name in _UNSEEN:
                walk.skip_subtree()
            elif name == "t":
                pieces.append(element.text or "")
            elif name == "r" and _is_exponent(element):
                pieces.append("^")  # else 10 to the 6th would read 106
            elif name == "docPr":  # a picture's description
                pieces.append(f" {element.get('descr', '')} ")
            elif name in _MARKS:
                pieces.append(_MARKS[name])
            elif with_notes and name.endswith("noteReference"):
                # Here, a note is in the passage that it speaks of.
                note = self._notes.pop((name, _attribute(element, "id")), None)
                if note is not None:
                    pieces.append(f" [{one_line(self._text(note, with_notes=False))}]")
        return "".join(pieces).strip()


def _is_exponent(run: Element) -> bool:
    raised = _value(run, "{*}rPr/{*}vertAlign") == "superscript"
    return raised and (run.findtext("{*}t") or "").lstrip("-−").isdigit()


def _name(element: Element) -> str:
    """Without the namespace, which differs between the two editions of the format."""
    return str(element.tag).rpartition("}")[2]


def _attribute(element: Element, name: str) -> str:
    return element.get(str(element.tag).removesuffix(_name(element)) + name, "")


def _value(element: Element, path: str) -> str:
    return "" if (found := element.find(path)) is None else _attribute(found, "val")
