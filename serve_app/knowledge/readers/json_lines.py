"""JSON Lines: one document a line, with an id of its own."""

from typing import Annotated

import msgspec

from serve_app.knowledge.documents import Document, Section
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import one_line


class _Record(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(min_length=1, max_length=4096)] | int | float
    text: str
    title: str | int | None = None


_DECODER = msgspec.json.Decoder(_Record)


def read(file: File) -> list[Document]:
    documents = []
    line_of: dict[str, int] = {}
    # Not `splitlines`, which also parts at characters that a JSON string may hold.
    for number, line in enumerate(file.text().split("\n"), 1):
        if line.strip():
            document = _document(line, number)
            if (first := line_of.setdefault(document.id, number)) != number:
                raise unreadable(f"line {number} repeats the id {document.id!r} of line {first}")
            documents.append(document)
    return documents


def _document(line: str, number: int) -> Document:
    try:
        record = _DECODER.decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise unreadable(f"line {number} is not a record {{id, title, text}}: {error}") from None
    title = "" if record.title is None else one_line(str(record.title))
    if not (title or record.text.strip()):
        raise unreadable(f"line {number} has neither a title nor text")
    return Document(str(record.id), title, (Section(record.text),))
