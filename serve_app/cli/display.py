"""How a stream of events is shown."""

from argparse import Namespace
from collections.abc import Iterable

from serve_app.cli.terminal import Terminal
from serve_app.client.replies import text_of
from serve_app.events import Done, Event, Progress, Reasoning, Source, Sources

_CUT_SHORT = {
    "length": "The answer was cut short by the token limit.",
    "content_filter": "The answer was cut short by the provider's content filter.",
}


def show(events: Iterable[Event], args: Namespace, terminal: Terminal) -> None:
    sources: tuple[Source, ...] = ()
    for event in list(events) if args.no_streaming else events:
        match event:
            case Progress():
                terminal.status(event.message)
            case Reasoning():
                terminal.aside(event.text)
            case Sources():
                sources = event.sources
            case Done():
                if event.finish_reason in _CUT_SHORT:
                    terminal.note(_CUT_SHORT[event.finish_reason])
                for line in _source_lines(sources):
                    terminal.note(line)
                if args.show_usage:
                    terminal.note(_usage(event))
            case _:
                terminal.answer(text_of(event))


def _source_lines(sources: Iterable[Source]) -> list[str]:
    """One line for each document or page, with the numbers of its passages."""
    numbers: dict[str, list[str]] = {}
    for number, source in enumerate(sources, 1):
        page = "" if source.page is None else f", page {source.page}"
        numbers.setdefault(f"{source.title} ({source.document_id}{page})", []).append(str(number))
    lines = [f"  [{', '.join(passages)}] {place}" for place, passages in numbers.items()]
    return ["", "Sources:", *lines] if lines else []


def _usage(done: Done) -> str:
    facts = {"Model": done.model, "Input tokens": done.in_token, "Output tokens": done.out_token}
    return "  ".join(
        f"{name}: {'unknown' if value is None else value}" for name, value in facts.items()
    )
