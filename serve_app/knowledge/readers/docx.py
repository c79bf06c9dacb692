"""Word files, by way of the HTML that Mammoth makes of them."""

import io
import zipfile

import mammoth  # type: ignore[import-untyped]

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.readers import html
from serve_app.knowledge.readers.file import File, unreadable

MOST_XML_BYTES = 50_000_000

# Word wraps an encrypted file in the container of its old format.
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_STYLES = "p[style-name='Title'] => h0:fresh"
# Opens no picture, and leaves its description.
_PICTURES = mammoth.images.img_element(lambda picture: {})


def read(file: File) -> list[Document]:
    page = html.parse(_as_html(file.content))
    _move_notes_to_their_marks(page)
    for table in page.iter("table"):
        # Few authors mark a header row. Two columns are as often names beside values.
        if (first := table.find(".//tr")) is not None and len(first) > 2:
            for cell in first:
                cell.tag = "th"
    outline = html.outline_of(file, page)
    if not (sections := outline.sections()) and page.find(".//img") is not None:
        raise unreadable("the file has only pictures, as if scanned; run it through OCR first")
    return [file.document(sections, outline.title)]


def _as_html(content: bytes) -> str:
    if content.startswith(_OLD_CONTAINER):
        raise unreadable("the file is encrypted or an old .doc; save it as .docx with no password")
    try:
        converted = mammoth.convert_to_html(
            _text_parts(content),
            style_map=_STYLES,
            convert_image=_PICTURES,
            include_embedded_style_map=False,
            external_file_access=False,
        )
    except HeadwaterError:
        raise
    except Exception as error:  # Mammoth has no error type of its own
        raise unreadable("the file is damaged, or is not a Word document") from error
    return str(converted.value)


def _text_parts(content: bytes) -> io.BytesIO:
    """A copy with the XML alone, so that nothing is unpacked that was not measured."""
    copy, room = io.BytesIO(), MOST_XML_BYTES
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        for part in source.infolist():
            if part.filename.endswith((".xml", ".rels")):
                if (room := room - part.file_size) < 0:
                    cause = f"the file unpacks to over {MOST_XML_BYTES // 10**6} MB; split it"
                    raise HeadwaterError("too-large", cause)
                with source.open(part) as packed:
                    target.writestr(part.filename, packed.read(part.file_size))
    return copy


def _move_notes_to_their_marks(page: html.Element) -> None:
    """So that a footnote or endnote is in the passage that it speaks of."""
    notes = {f"#{item.get('id')}": item for item in page.iter("li") if item.get("id")}
    for mark in page.findall(".//sup/a"):
        if (note := notes.pop(mark.get("href", ""), None)) is not None:
            mark.text = f" [{html.text_of(note).removesuffix('↑').strip()}]"
            note.clear()
