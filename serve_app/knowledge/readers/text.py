"""Plain text, as one section."""

from serve_app.knowledge.documents import Document, Section
from serve_app.knowledge.readers.file import File


def read(file: File) -> list[Document]:
    return [file.document([Section(file.text().strip())])]
