"""How a stream of events is shown."""

import json
from argparse import Namespace
from collections.abc import Iterable

from serve_app.cli.terminal import Terminal
from serve_app.client.replies import text_of
from serve_app.events import (
    Action,
    Done,
    Event,
    Observation,
    Progress,
    Reasoning,
    Source,
    Sources,
    Thought,
)

_CUT_SHORT = {
    "length": "The answer was cut short by the token limit.",
    "content_filter": "The answer was cut short by the provider's content filter.",
    "step_limit": "The agent was stopped before it had finished.",
}


def show(events: Iterable[Event], args: Namespace, terminal: Terminal) -> None:
    sources, in_step = Sources(()), False
    for event in list(events) if args.no_streaming else events:
        match event:
            case Progress():
                terminal.status(event.message)
            case Reasoning():
                terminal.aside(event.text)
            case Sources():
                sources = event
            case Thought() | Observation():
                terminal.aside(event.text if in_step else f"{type(event).__name__}: {event.text}")
                in_step = not event.last
                if event.last:
                    terminal.end_lines()
            case Action():
                terminal.note(
                    f"Action: {event.tool} {json.dumps(event.arguments, ensure_ascii=False)}"
                )
            case Done():
                if event.finish_reason in _CUT_SHORT:
                    terminal.note(_CUT_SHORT[event.finish_reason])
                for line in _source_lines(sources.sources) + _path_lines(sources):
                    terminal.note(line)
                if args.show_usage:
                    terminal.note(_usage(event))
            case _:
                terminal.answer(text_of(event))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _path_lines(sources: Sources) -> list[str]:
    lines = [
        f"  {f'[{hop.origin}]' if hop.origin else 'question'} -> {hop.entity} -> [{hop.target}]"
        for hop in sources.path
    ]
    return ["Links:", *lines] if lines else []


def _source_lines(sources: Iterable[Source]) -> list[str]:
    """One line for each document or page, with the numbers of its passages."""
    numbers: dict[str, list[str]] = {}
    for number, source in enumerate(sources, 1):
        numbers.setdefault(source.place, []).append(str(number))
    lines = [f"  [{', '.join(passages)}] {place}" for place, passages in numbers.items()]
    return ["", "Sources:", *lines] if lines else []


def _usage(done: Done) -> str:
    facts = {"Model": done.model, "Input tokens": done.in_token, "Output tokens": done.out_token}
    return "  ".join(
        f"{name}: {'unknown' if value is None else value}" for name, value in facts.items()
    )
