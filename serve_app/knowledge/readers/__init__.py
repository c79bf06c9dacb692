"""Turns an uploaded file into documents, by the ending of its name."""

from collections.abc import Callable
from importlib import import_module

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document
from serve_app.knowledge.formats import FORMATS
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.requests import IngestRequest


def read(request: IngestRequest) -> list[Document]:
    """Blocks. A file that cannot be read raises an error with its name and the cause."""
    file = File(request)
    try:
        if file.ending not in FORMATS:
            raise unreadable(f"unknown format; the known ones are {', '.join(sorted(FORMATS))}")
        if not file.content:
            raise unreadable("the file is empty")
        # A format's libraries are loaded only once somebody sends that format.
        module = import_module(f"{__name__}.{FORMATS[file.ending]}")
        reader: Callable[[File], list[Document]] = module.read
        return reader(file)
    except HeadwaterError as error:
        raise refusal(request, error) from None


def refusal(request: IngestRequest, cause: HeadwaterError) -> HeadwaterError:
    return HeadwaterError(cause.code, f"cannot read {File(request).name!r}: {cause}")
