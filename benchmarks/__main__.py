"""Runs the streaming benchmark on each server in turn, and prints one table."""

import argparse
import json
import resource
import subprocess
import sys
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from benchmarks import servers
from benchmarks.servers import Server

Level = dict[str, Any]
STEP = 50
IDLE = ["--streams=1", "--tokens=10", "--rounds=40", "--ramp-s=0", "--tries=1"]
SHORT = ["--streams=32", "--tokens=20", "--gap-ms=0", "--rounds=60", "--ramp-s=0", "--tries=1"]


@dataclass(frozen=True)
class Row:
    name: str
    server: str
    first_level: int
    flags: tuple[str, ...] = ()


ROWS = [
    Row("portkey", "portkey", 300),
    Row("relay", "relay", 600),
    Row("text-completion", "headwater", 700),
    Row("text-completion-socket", "headwater", 600, ("--api=ws",)),
    Row("prompt", "headwater", 550, ("--service=prompt",)),
    Row("agent", "headwater", 500, ("--service=agent",)),
]


def load(server: Server, *flags: str) -> Level:
    """The last try at one level."""
    command = [sys.executable, str(servers.HERE / "load.py"), server.url, f"--pid={server.pid}"]
    lines = subprocess.check_output([*command, *server.load_flags, *flags], text=True).splitlines()
    print(*lines[:-1], sep="\n", file=sys.stderr)
    return dict(json.loads(lines[-2]))


def highest_held(server: Server, row: Row) -> Level:
    """Climbs from the first level until a level fails, or descends from there until one holds."""
    level = load(server, *row.flags, f"--streams={row.first_level}")
    while not level["held"] and level["streams"] > STEP:
        level = load(server, *row.flags, f"--streams={level['streams'] - STEP}")
    while level["streams"] >= row.first_level:
        higher = load(server, *row.flags, f"--streams={level['streams'] + STEP}")
        if not higher["held"]:
            break
        level = higher
    return level if level["held"] else {"streams": 0, "cpu_us_per_token": None}


def measure(server: Server, row: Row) -> dict[str, object]:
    print(f"-- {row.name}", file=sys.stderr)
    idle, short = load(server, *row.flags, *IDLE), load(server, *row.flags, *SHORT)
    held = highest_held(server, row)
    return {
        "Row": row.name,
        "Streams held": held["streams"],
        "CPU per token there, µs": held["cpu_us_per_token"],
        "Idle first token, ms": idle["first_ms_p50"],
        "Idle token delay, ms": idle["delay_ms_p50"],
        "Short answers a second": "failed" if short["failures"] else round(short["answers_per_s"]),
    }


def main() -> None:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    rows = [row for row in ROWS if row.name in args.rows]
    if not servers.PORTKEY.exists():
        print("Portkey is not installed, and is left out", file=sys.stderr)
        rows = [row for row in rows if row.server != "portkey"]

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    results: list[dict[str, object]] = []
    with servers.mock_model() as model_url:
        for name, its_rows in groupby(rows, lambda row: row.server):
            with getattr(servers, name)(model_url) as server:
                results += [measure(server, row) for row in its_rows]
    for cells in (results[0], ["---"] * len(results[0]), *(r.values() for r in results)):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
