"""`headwater ingest`."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from serve_app.cli import stdin
from serve_app.cli.answers import client_of
from serve_app.cli.display import counted
from serve_app.cli.files import Selection, as_text, is_special
from serve_app.cli.records import clashes
from serve_app.cli.terminal import InputError, Terminal
from serve_app.cli.uploads import Patience, Waiting, side_by_side
from serve_app.client import Unreachable
from serve_app.errors import HeadwaterError
from serve_app.events import Event, Progress, Result
from serve_app.knowledge.formats import ENDINGS
from serve_app.limits import MAX_UPLOAD_BYTES

BAR_WIDTH = 20
# Uploads share the server's batches, so small files go many at a time.
MOST_AT_ONCE = 32
BYTES_AT_ONCE = 128 * 2**20


def ingest(args: Namespace, terminal: Terminal) -> int:
    client = client_of(args)
    if (stdin.NAME in args.paths) != bool(args.name):
        raise InputError("- and --name go together, as in `headwater ingest - --name notes.md`")
    found = Selection(path for path in args.paths if path != stdin.NAME)
    files: dict[str, Path | None] = {args.name: None} if args.name else {}
    files |= found.files
    _report_left_out(found, terminal, nothing_else=not files)

    names = {document_id: as_text(str(path or args.name)) for document_id, path in files.items()}
    piped = cache(lambda: stdin.read_bytes(MAX_UPLOAD_BYTES))

    def content_of(document_id: str) -> bytes:
        return _read(path) if (path := files[document_id]) else piped()

    terminal.status(_bar(0, len(files)))
    rereadable = {key: names[key] for key, path in files.items() if not (path and is_special(path))}
    refused = clashes(rereadable, content_of)
    patience = Patience()

    def send(document_id: str) -> Iterator[Event | Waiting]:
        if document_id in refused:
            raise refused[document_id]
        filename, content = Path(names[document_id]).name, content_of(document_id)
        where = {"document_id": document_id, "collection": args.collection}
        return patience.sending(
            lambda: client.ingest_stream(content, filename, graph=args.graph, **where)
        )

    tally, finished, has_waited = Counter(failed=len(found.errors)), 0, False
    for document_id, news in side_by_side(files, send, _at_once(files.values())):
        name = names[document_id]
        if isinstance(news, Result):
            finished += 1
            documents = news.value["documents"]
            tally.update(document["status"] for document in documents)
            terminal.note(f"[{finished}/{len(files)}] {name}: {_outcome(documents)}")
            for warning in (w for document in documents for w in document.get("warnings", ())):
                terminal.note(f"  warning: {warning}")
        elif isinstance(news, Waiting) and not has_waited:
            has_waited = True
            terminal.note(f"Waiting whenever the server asks: {news.cause}")
        elif isinstance(news, Exception):
            if _stops_every_file(news):
                raise news
            finished += 1
            tally["failed"] += 1
            terminal.failure(f"{name}: {getattr(news, 'strerror', news)}")
        if finished < len(files):
            doing = f"{Path(name).name}: {news.message}" if isinstance(news, Progress) else ""
            terminal.status(f"{_bar(finished, len(files))} {doing}")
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
        terminal.note(f"Skipped {counted(found.other_formats, 'file')} not ending in {endings}.")


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_UPLOAD_BYTES + 1)


def _at_once(paths: Iterable[Path | None]) -> int:
    # Unlike Path.is_file, this never raises, so a file out of reach fails alone when it is read.
    sizes = (path.stat().st_size for path in paths if path and os.path.isfile(path))  # noqa: PTH113
    largest = max(sizes, default=0)
    return max(1, min(MOST_AT_ONCE, BYTES_AT_ONCE // max(largest, 1)))


def _bar(done: int, total: int) -> str:
    return f"[{'#' * (BAR_WIDTH * done // max(total, 1)):-<{BAR_WIDTH}}] {done}/{total}"


def _outcome(documents: list[dict[str, Any]]) -> str:
    statuses = Counter(document["status"] for document in documents)
    passages = counted(sum(document["passages"] for document in documents), "passage")
    return f"{documents[0]['status'] if len(documents) == 1 else _summary(statuses)}, {passages}"


def _stops_every_file(error: Exception) -> bool:
    if isinstance(error, HeadwaterError):
        return isinstance(error, Unreachable) or error.code in ("unauthorized", "forbidden")
    return not isinstance(error, OSError)


def _summary(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in tally.most_common() if count)
