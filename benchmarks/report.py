"""Prints a run's results as Markdown tables."""

from collections.abc import Iterable, Sequence

from benchmarks.targets import TARGETS, Results

_LEVEL = {
    "streams": "Streams",
    "held": "Held",
    "first_ms_p99": "First token p99, ms",
    "delay_ms_p99": "Token delay p99, ms",
    "cpu_us_per_token": "CPU per token, µs",
}
_IDLE = {"first_ms_p50": "First token, ms", "delay_ms_p50": "Token delay, ms"}
_HELD = {"streams": "Streams held", "lowest_failed": "Lowest that failed"}
_HELD |= {name: _LEVEL[name] for name in ("delay_ms_p99", "cpu_us_per_token")}
# For each kind of row, the table's title and its columns.
_TABLES = {
    "held": ("Highest level", _HELD | {"passages_per_s": "Passages ingested/s"}),
    "idle": ("Idle server", _IDLE),
    "quiet": ("After a quiet spell", _IDLE),
    "level": ("Fixed level", _LEVEL),
    "untuned": ("Other inputs", _LEVEL),
    "short": ("Short answers", {"answers_per_s": "Answers/s"}),
    "long": ("One long stream", {"tokens_per_s": "Tokens/s", "memory_growth_kb": "Growth, KB"}),
    "memory": ("Open streams", {"streams": "Streams", "kb_per_stream": "Memory for each, KB"}),
    "search": ("Search", {"search_ms": "Median, ms", "first_s": "The first, which loads, s"}),
    "ingest": ("Ingestion", {"passages_per_s": "Passages/s"}),
    "start": ("Start", {"ready_s": "Until ready, s", "memory_mb": "Idle memory (PSS), MB"}),
}


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(_cell, cells)), "|")
    print()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "" if value is None else " ".join(str(value).replace("|", "/").split())


def print_results(results: Results) -> None:
    for kind, (title, columns) in _TABLES.items():
        rows = {name: row for name, row in results.items() if name.split("/")[0] == kind}
        columns = columns | {"first_failure": "First failure"}
        used = [key for key in columns if any(row.get(key) is not None for row in rows.values())]
        if rows:
            print_table(
                [title, *(columns[key] for key in used)],
                ([_subject(name), *map(row.get, used)] for name, row in rows.items()),
            )
    if not (targets := [target for target in TARGETS if target.row in results]):
        return
    print_table(
        ["Target", "Row", "Measured", "Against", "Which has", "Ratio", "Wanted", "Verdict"],
        (
            [
                target.title,
                _subject(target.row),
                target.value(results, target.row),
                target.reference and _subject(target.reference),
                target.value(results, target.reference),
                target.reference and target.measured(results),
                f"{'≥' if target.at_least else '≤'} {target.bound:,g}",
                target.verdict(results),
            ]
            for target in targets
        ),
    )


def _subject(name: str) -> str:
    return ", ".join(name.split("/")[1:]) or "headwater"
