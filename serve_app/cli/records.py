"""Keeps the JSON Lines files of one ingest from replacing each other's records."""

from collections.abc import Callable, Mapping
from pathlib import Path

from serve_app.errors import HeadwaterError
from serve_app.knowledge.formats import FORMATS


def clashes(
    names: Mapping[str, str], content_of: Callable[[str], bytes]
) -> dict[str, HeadwaterError]:
    """The files that give an earlier file's id to another record. All three go by document id."""
    files = {
        key: name
        for key, name in names.items()
        if FORMATS.get(Path(name).suffix.lower()) == "json_lines"
    }
    if len(files) < 2:
        return {}
    refused = {}
    taken: dict[str, tuple[str, str]] = {}
    for key, name in files.items():
        try:
            records = _fingerprints(name, content_of(key))
        except (OSError, HeadwaterError):
            continue  # its upload fails too, and names the cause
        clashing = (at for at, own in records.items() if at in taken and taken[at][1] != own)
        if clash := next(clashing, None):
            refused[key] = HeadwaterError(
                "invalid-request",
                f"the id {clash!r} belongs to another record in {taken[clash][0]}; "
                "give the records different ids, or each file a collection of its own",
            )
        else:
            taken.update((at, (name, own)) for at, own in records.items())
    return refused


def _fingerprints(name: str, content: bytes) -> dict[str, str]:
    # Slow to import, and few commands come this far.
    from serve_app.knowledge.readers import read
    from serve_app.requests import IngestRequest

    request = IngestRequest.checked({"document_id": name, "filename": name, "content": content})
    return {document.id: document.fingerprint() for document in read(request)}
