"""Measures each replica's CPU and memory, idle and for each stream, and scales them up."""

import argparse
import json
import math
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import psutil

from benchmarks import servers
from benchmarks.processes import cpu_seconds, cpu_since, family, memory_of
from benchmarks.report import print_table
from benchmarks.servers import Server

PATHS = {"text-completion": ("gateway", "llm"), "prompt": ("gateway", "prompt", "llm")}
TARGETS = (10_000, 100_000)
# A replica runs on one core, and needs the rest of it for bursts.
CORE_SHARE = 0.6
RAY = "Ray and the rest"
GAP_MS, RAMP_SECONDS, WINDOW_SECONDS, SPARE_SECONDS = 20, 4, 6, 3


class Use(NamedTuple):
    cores: float
    memory: float


def parts_of(server: Server) -> dict[str, list[psutil.Process]]:
    """Each service's replicas, and all the server's other processes as one part."""
    parts = {
        service["name"]: [psutil.Process(replica["pid"]) for replica in service["replicas"]]
        for service in server.client().status()
    }
    replicas = {p for part in parts.values() for p in part}
    return parts | {RAY: [p for p in family(server.pid) if p not in replicas]}


def use_of(parts: Mapping[str, Sequence[psutil.Process]]) -> dict[str, Use]:
    began, before = time.monotonic(), {name: cpu_seconds(part) for name, part in parts.items()}
    time.sleep(WINDOW_SECONDS)
    seconds = time.monotonic() - began
    spent = {name: cpu_since(before[name], part) for name, part in parts.items()}
    return {name: Use(spent[name] / seconds, memory_of(part)) for name, part in parts.items()}


def load(server: Server, service: str, streams: int, seconds: float) -> subprocess.Popen[str]:
    flags = {"service": service, "streams": streams, "tokens": int(seconds * 1000 / GAP_MS)}
    flags |= {"gap_ms": GAP_MS, "ramp_s": min(seconds, RAMP_SECONDS), "rounds": 1, "tries": 1}
    return subprocess.Popen(server.load_command(**flags), stdout=subprocess.PIPE, text=True)


def under_load(server: Server, service: str, streams: int) -> dict[str, Use]:
    def open_streams() -> int:
        [llm] = (each for each in server.client().status() if each["name"] == "llm")
        return sum(replica["open_streams"] or 0 for replica in llm["replicas"])

    parts = parts_of(server)
    with load(server, service, streams, RAMP_SECONDS + WINDOW_SECONDS + SPARE_SECONDS) as running:
        while open_streams() < streams and running.poll() is None:
            time.sleep(0.25)
        use, stayed = use_of(parts), open_streams()
        level = json.loads(running.communicate()[0].splitlines()[0])
    if stayed < streams or level["failures"]:
        raise SystemExit(f"{streams} streams of {service} did not stay open: {level}")
    if not level["held"]:
        print(f"{service} ran late, so try fewer streams: {level}", file=sys.stderr)
    return use


def each_stream(busy: Use, idle: Use, streams: int) -> Use:
    return Use(*(max(more - less, 0) / streams for more, less in zip(busy, idle, strict=True)))


def needed(idle: Use, stream: Use, streams: int) -> tuple[int, Use]:
    """The replicas of one service, and what they use together."""
    replicas = max(math.ceil(streams * stream.cores / (CORE_SHARE - idle.cores)), 1)
    return replicas, Use(*(replicas * i + streams * s for i, s in zip(idle, stream, strict=True)))


def report(idle: Mapping[str, Use], costs: Mapping[str, Mapping[str, Use]]) -> None:
    print_table(
        ["Idle", "CPU, % of a core", "Memory, MiB"],
        ([name, f"{use.cores:.1%}", round(use.memory / 2**20)] for name, use in idle.items()),
    )
    print_table(
        ["Each stream of", "In", "CPU, thousandths of a core", "Memory, KiB"],
        (
            [service, part, f"{cost[part].cores * 1000:.2f}", round(cost[part].memory / 2**10)]
            for service, cost in costs.items()
            for part in (*PATHS[service], RAY)
        ),
    )
    rows = []
    for service, cost in costs.items():
        for streams in TARGETS:
            needs = {part: needed(idle[part], cost[part], streams) for part in PATHS[service]}
            replicas = ", ".join(f"{count} {part}" for part, (count, _) in needs.items())
            cores, memory = map(sum, zip(*(use for _, use in needs.values()), strict=True))
            rows.append(
                [service, f"{streams:,}", replicas, f"{cores:.0f}", f"{memory / 2**30:.1f}"]
            )
    print_table(["Service", "Streams", "Replicas", "Cores in use", "Memory, GiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizing", description=__doc__)
    parser.add_argument("--streams", type=int, default=400, help="at 50 tokens a second each")
    streams = parser.parse_args().streams
    with servers.mock_model() as model_url, servers.headwater(model_url) as server:
        # What is loaded at a first request is no cost of a stream.
        load(server, "prompt", 4, 0.2).communicate()
        idle = use_of(parts_of(server))
        busy = {service: under_load(server, service, streams) for service in PATHS}
    costs = {
        service: {part: each_stream(use[part], idle[part], streams) for part in idle}
        for service, use in busy.items()
    }
    report(idle, costs)


if __name__ == "__main__":
    main()
