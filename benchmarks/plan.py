"""The rows of the benchmark, by the server that they need and in the order in which they run.

A row's name is its kind, then a peer or one of Headwater's services, then what else sets it apart.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import servers
from benchmarks.interfaces import SERVICES
from benchmarks.library import LARGE
from benchmarks.measures import Measures
from benchmarks.peers.trustgraph import stack
from benchmarks.servers import Server
from benchmarks.tally import Figures
from benchmarks.targets import HELD, Results

Rows = dict[str, Callable[[Server], Figures]]
LLM = "text-completion"
# For the cells that have no search. A command is a process, and a RAG stream starts with a search.
_LEVEL, _RAG_LEVEL, _COMMAND_LEVEL = 100, 20, 4
_USUAL_PORTKEY_STREAMS = 350
_UNTUNED: dict[str, dict[str, Any]] = {
    "100-kb-prompts": {"streams": 100, "prompt_kb": 100},
    "not-ascii": {"streams": 200, "wide": True},
    "burst": {"streams": 200, "ramp_s": 0, "tokens": 250},
    "10-tokens-a-second": {"streams": 500, "gap_ms": 100, "tokens": 30, "ramp_s": 2},
    "200-tokens-a-second": {"streams": 100, "gap_ms": 5, "tokens": 400},
}


class Stage(NamedTuple):
    start: Callable[[], AbstractContextManager[Server]]
    rows: Rows
    # A program that may not be installed.
    needs: Path | None = None


def stages(
    measure: Measures, model_url: str, data: Callable[[], Path], so_far: Results
) -> list[Stage]:
    remote = {"id": "openai:unused", "base_url": model_url}
    bus = servers.PEERS / "trustgraph-1.7"
    return [
        Stage(
            partial(servers.headwater, model_url, embedding=remote),
            {"start/headwater/no-model": measure.start},
        ),
        Stage(servers.empty_application, {"start/empty-app": measure.start}),
        Stage(
            partial(servers.empty_application, "--no-dashboard"),
            {"start/empty-app/no-dashboard": measure.start},
        ),
        Stage(
            partial(servers.portkey, model_url),
            _peer(measure, "portkey", _USUAL_PORTKEY_STREAMS),
            servers.PORTKEY,
        ),
        Stage(partial(servers.relay, model_url), _peer(measure, "relay", 700)),
        Stage(lambda: servers.headwater(model_url, data()), _headwater(measure, so_far)),
        Stage(
            partial(_on_bus, lambda url: servers.headwater(model_url, data(), pulsar=url)),
            _cells(measure, ["pulsar"]),
            bus,
        ),
        Stage(
            partial(_on_bus, lambda url: stack.text_completion(url, model_url)),
            _cell(measure, "trustgraph/pulsar", 50, api="pulsar"),
            bus,
        ),
    ]


@contextmanager
def _on_bus(start: Callable[[str], AbstractContextManager[Any]]) -> Iterator[Server]:
    with stack.Broker() as broker, start(broker.url) as server:
        ours = server if isinstance(server, Server) else Server(broker.url, server.pid)
        yield replace(ours, addresses={"pulsar": broker.url})


def _peer(measure: Measures, name: str, streams: int) -> Rows:
    return (
        _memory(measure, name)
        | {f"held/{name}": partial(measure.held, streams=streams)}
        | _cell(measure, name, _LEVEL)
        | {f"quiet/{name}": measure.after_quiet}
        | _answers(measure, name)
    )


def _headwater(measure: Measures, so_far: Results) -> Rows:
    def from_target(name: str, server: Server) -> Figures:
        """The first level is the target, so that the search never leaves the verdict open."""
        service, api = name.split("/")
        portkey = so_far.get("held/portkey", {}).get("streams", 0) / measure.scale
        streams = math.ceil(HELD[name] * (portkey or _USUAL_PORTKEY_STREAMS))
        return measure.held(server, streams, service=service, api=api)

    def during_ingest(server: Server) -> Figures:
        alone = so_far.get(f"held/{LLM}/sse", {}).get("streams", 0) / measure.scale
        return measure.held_while_ingesting(server, round(alone * 0.7) or _USUAL_PORTKEY_STREAMS)

    rows: Rows = {"start/headwater": measure.start} | _memory(measure, f"{LLM}/sse")
    rows |= _searches(measure, "default")
    rows |= _cells(measure, ["sse", "ws", "openai", "client", "handle", "cli"])
    for service in SERVICES[:-1]:
        rows[f"quiet/{service}/sse"] = partial(measure.after_quiet, service=service)
    rows |= {f"held/{name}": partial(from_target, name) for name in HELD}
    rows |= _answers(measure, f"{LLM}/sse")
    for service in SERVICES[1:]:
        rows[f"short/{service}/sse"] = partial(measure.short, service=service)
    rows |= _searches(measure, LARGE)
    for service in ("document-rag", "graph-rag"):
        flags = {"service": service, "field": f"collection={LARGE}"}
        rows |= _cell(measure, f"{service}/sse/{LARGE}", _RAG_LEVEL, **flags)
    return rows | {"ingest": measure.ingest, f"held/{LLM}/sse/ingesting": during_ingest}


def _memory(measure: Measures, name: str) -> Rows:
    """These go first, since a process keeps and reuses the memory of any earlier load."""
    return {f"long/{name}": measure.long, f"memory/{name}": measure.open_streams}


def _answers(measure: Measures, name: str) -> Rows:
    return {
        f"short/{name}": measure.short,
        f"short/{name}/whole": partial(measure.short, whole=True),
        **{
            f"untuned/{name}/{kind}": partial(measure.level, **how)
            for kind, how in _UNTUNED.items()
        },
    }


def _searches(measure: Measures, collection: str) -> Rows:
    return {
        f"search/{mode}/{collection}": partial(measure.search, mode=mode, collection=collection)
        for mode in ("document", "graph")
    }


def _cells(measure: Measures, interfaces: list[str]) -> Rows:
    rows: Rows = {}
    for service, api in product(SERVICES, interfaces):
        if (service, api) != ("prompt", "openai"):  # that API has no templates
            level = _COMMAND_LEVEL if api == "cli" else _RAG_LEVEL if "rag" in service else _LEVEL
            rows |= _cell(measure, f"{service}/{api}", level, service=service, api=api)
    return rows


def _cell(measure: Measures, name: str, streams: int, **flags: Any) -> Rows:
    rounds = {"sse": 25, "cli": 5}.get(flags.get("api", "sse"), 10)
    rows: Rows = {
        f"idle/{name}": partial(measure.idle, rounds=rounds, **flags),
        f"level/{name}": partial(measure.level, streams=streams, **flags),
    }
    if measure.full and name not in (*HELD, "portkey", "relay"):
        rows[f"held/{name}"] = partial(measure.held, streams=4 * streams, **flags)
    return rows


def chosen(rows: Mapping[str, Any], patterns: list[str]) -> list[str]:
    """The names that have all the words of some pattern, in any order."""
    wanted = [set(pattern.split("/")) for pattern in patterns] or [set()]
    return [name for name in rows if any(words <= set(name.split("/")) for words in wanted)]
