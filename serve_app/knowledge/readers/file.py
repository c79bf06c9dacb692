"""An uploaded file, as every reader gets it."""

from collections.abc import Iterable
from pathlib import PureWindowsPath

from serve_app.decoding import decode
from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import MOST_PASSAGES, Document, Section
from serve_app.knowledge.readers.outline import LONGEST_HEADING
from serve_app.requests import IngestRequest

MOST_CHARACTERS = 250_000_000
_ALWAYS_ALLOWED = 20_000_000
_CHARACTERS_PER_BYTE = 200


def unreadable(cause: str) -> HeadwaterError:
    return HeadwaterError("invalid-request", cause)


class File:
    def __init__(self, request: IngestRequest) -> None:
        # The client may be on any system, and this kind of path knows both separators.
        path = PureWindowsPath(request.filename)
        self.name, self.stem, self.ending = path.name, path.stem, path.suffix.lower()
        self.document_id = request.document_id
        self.content = request.content
        self._characters = 0
        in_proportion = max(_ALWAYS_ALLOWED, _CHARACTERS_PER_BYTE * len(self.content))
        self._most_characters = min(in_proportion, MOST_CHARACTERS)

    def text(self) -> str:
        text = decode(self.content)
        if not text.strip():
            raise unreadable("the file is empty")
        return text

    def counted(self, text: str) -> str:
        """For text that a reader unpacks or repeats, of which a small file can give any amount."""
        self._characters += len(text)
        if self._characters > self._most_characters:
            cause = f"the file unpacks to over {self._most_characters:,} characters; split it"
            raise HeadwaterError("too-large", cause)
        return text

    def document(
        self, sections: Iterable[Section], title: str = "", warnings: tuple[str, ...] = ()
    ) -> Document:
        """The whole file as one document. Without a title it takes the file's name."""
        if not (found := tuple(sections)):
            raise unreadable("the file is empty: it has no text")
        if len(found) > MOST_PASSAGES:
            raise HeadwaterError("too-large", f"it has over {MOST_PASSAGES:,} sections; split it")
        return Document(self.document_id, (title or self.stem)[:LONGEST_HEADING], found, warnings)
