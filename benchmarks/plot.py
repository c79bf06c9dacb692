"""Draws the delay of tokens against the streams that were open."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.tally import MAX_DELAY_MS
from benchmarks.targets import HELD, Results


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name in ("portkey", "relay", *HELD):
        levels = [results.get(f"{kind}/{name}", {}) for kind in ("idle", "level")]
        levels += results.get(f"held/{name}", {}).get("levels", [])
        # Of the tries at one level, the last decides.
        last = {each["streams"]: each for each in levels if each.get("delay_ms_p99")}
        points = [(streams, last[streams]["delay_ms_p99"]) for streams in sorted(last)]
        if not points:
            continue
        # An idle row's answers are too short to be judged by their pace.
        held = [last[streams]["held"] or streams == 1 for streams, _ in points]
        style, label = "-" if name in HELD else "--", name.replace("/", ", ")
        [line] = axes.plot(*zip(*points, strict=True), f"o{style}", label=label, markevery=held)
        axes.plot(*line.get_data(), "x", color=line.get_color(), markevery=[not x for x in held])
    axes.axhline(MAX_DELAY_MS, color="grey", linewidth=0.8)
    axes.set(
        xlabel="Streams (×: not held)", ylabel="Token delay, 99th percentile, ms", yscale="log"
    )
    axes.yaxis.set_major_formatter(ScalarFormatter())
    figure.legend(loc="outside right upper", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "headwater"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
