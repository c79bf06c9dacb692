"""`headwater ingest`."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from serve_app.cli import stdin
from serve_app.cli.files import Selection
from serve_app.cli.terminal import InputError, Terminal
from serve_app.client import Client, Stream, Unreachable
from serve_app.client.calls import MAX_DOCUMENT_BYTES
from serve_app.errors import HeadwaterError
from serve_app.events import Progress, Result
from serve_app.knowledge.formats import ENDINGS


def ingest(args: Namespace, terminal: Terminal) -> int:
    client = Client(args.url)
    if (stdin.NAME in args.paths) != bool(args.name):
        raise InputError("- and --name go together, as in `headwater ingest - --name notes.md`")
    found = Selection(path for path in args.paths if path != stdin.NAME)
    files: dict[str, Path | None] = {args.name: None} if args.name else {}
    files |= found.files
    _report_left_out(found, terminal, nothing_else=not files)

    tally = Counter(failed=len(found.errors))
    for number, (document_id, path) in enumerate(files.items(), 1):
        name = path or args.name
        label = f"[{number}/{len(files)}] {name}"
        terminal.status(label)
        try:
            stream = client.ingest_stream(
                _read(path), Path(name).name, document_id=document_id, collection=args.collection
            )
            tally += _follow(stream, label, terminal)
        except BrokenPipeError:
            raise
        except (OSError, HeadwaterError) as error:
            if _stops_every_file(error):
                raise
            terminal.failure(f"{name}: {getattr(error, 'strerror', error)}")
            tally["failed"] += 1
    if tally.total() > tally["failed"]:
        terminal.answer(f"Collection {args.collection}: {_summary(tally)}\n")
    return 1 if tally["failed"] else 0


def _report_left_out(found: Selection, terminal: Terminal, nothing_else: bool) -> None:
    for error in found.errors:
        terminal.failure(f"{error.filename}: {error.strerror}")
    for folder in found.linked_folders:
        terminal.note(f"Skipped {folder}, a link to a folder; name it to ingest it.")
    endings = ", ".join(sorted(ENDINGS))
    if nothing_else and not found.errors:
        raise InputError(f"nothing to ingest: found no file with one of the endings {endings}")
    if found.other_formats:
        terminal.note(f"Skipped {_count(found.other_formats, 'file')} not ending in {endings}.")


def _read(path: Path | None) -> bytes:
    if path is None:
        return stdin.read_bytes(MAX_DOCUMENT_BYTES)
    with path.open("rb") as file:
        return file.read(MAX_DOCUMENT_BYTES + 1)


def _follow(stream: Stream, label: str, terminal: Terminal) -> Counter[str]:
    """Shows one file's progress, and counts its documents by status."""
    documents = []
    for event in stream:
        if isinstance(event, Progress):
            terminal.status(f"{label}: {event.message}")
        elif isinstance(event, Result):
            documents += event.value["documents"]
    statuses = Counter(document["status"] for document in documents)
    passages = _count(sum(document["passages"] for document in documents), "passage")
    outcome = documents[0]["status"] if len(documents) == 1 else _summary(statuses)
    terminal.note(f"{label}: {outcome}, {passages}")
    return statuses


def _stops_every_file(error: Exception) -> bool:
    return isinstance(error, Unreachable) or (
        isinstance(error, HeadwaterError) and error.code in ("unauthorized", "forbidden")
    )


def _summary(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in tally.most_common() if count)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
