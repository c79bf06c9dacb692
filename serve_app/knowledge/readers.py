"""Turns an uploaded file into documents, by the ending of its name."""

from collections.abc import Callable
from pathlib import PureWindowsPath

from serve_app.decoding import decode
from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document, Section
from serve_app.knowledge.formats import FORMATS
from serve_app.knowledge.markdown import LONGEST_HEADING, outline
from serve_app.requests import IngestRequest


def read(file: IngestRequest) -> list[Document]:
    """Blocks. A file that cannot be read raises an error with its name and the cause."""
    try:
        ending = _path(file).suffix.lower()
        if ending not in FORMATS:
            known = ", ".join(sorted(FORMATS))
            raise HeadwaterError("invalid-request", f"unknown format; the known ones are {known}")
        return READERS[FORMATS[ending]](file)
    except HeadwaterError as error:
        raise HeadwaterError(error.code, f"cannot read {_path(file).name!r}: {error}") from None


def _read_text(file: IngestRequest) -> list[Document]:
    return [Document(file.document_id, _title_from_name(file), (Section(_text_of(file)),))]


def _read_markdown(file: IngestRequest) -> list[Document]:
    title, sections = outline(_text_of(file))
    return [Document(file.document_id, title or _title_from_name(file), tuple(sections))]


# One entry for each format in `FORMATS`.
READERS: dict[str, Callable[[IngestRequest], list[Document]]] = {
    "text": _read_text,
    "markdown": _read_markdown,
}


def _text_of(file: IngestRequest) -> str:
    text = decode(file.content)
    if not text.strip():
        raise HeadwaterError("invalid-request", "the file is empty")
    return text


def _title_from_name(file: IngestRequest) -> str:
    return _path(file).stem[:LONGEST_HEADING]


def _path(file: IngestRequest) -> PureWindowsPath:
    """The client may be on any system, and this kind of path knows both separators."""
    return PureWindowsPath(file.filename)
