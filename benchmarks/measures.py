"""The ways in which a running server is measured. Each gives one row's figures."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.corpus import Corpus
from benchmarks.library import json_lines
from benchmarks.processes import family, proportional_memory_of
from benchmarks.servers import Server
from benchmarks.tally import Figures
from serve_app.client.calls import Mode

_SETTLING_SECONDS = 3
_QUIET_SECONDS = 3
_SEARCHES = 40
_INGESTED_PASSAGES = 500


@dataclass(frozen=True)
class Measures:
    """`scale` shrinks every level and length, to try the rows out. `flags` are those of load.py."""

    questions: Path
    passages: int
    full: bool = False
    scale: float = 1

    def start(self, server: Server) -> Figures:
        time.sleep(_SETTLING_SECONDS)
        memory = proportional_memory_of(family(server.pid))
        return {"ready_s": round(server.seconds_to_start, 1), "memory_mb": round(memory / 1e6)}

    def held(self, server: Server, streams: int, **flags: Any) -> Figures:
        """The figures of the highest level held. The search starts at `streams`."""
        search = {"search": 150, "within": 1.06} if self.full else {"search": 40 * self.scale}
        shape = {"tokens": max(self._scaled(250), 60), "ramp_s": 5 * self.scale, **search}
        levels = self._load(server, streams=self._scaled(streams), **shape | flags)
        held = [level for level in levels if level["held"]]
        best = max(held, key=lambda level: level["streams"], default={"streams": 0})
        failed = [each["streams"] for each in levels if each["streams"] > best["streams"]]
        return best | {"lowest_failed": min(failed, default=None), "levels": levels}

    def level(self, server: Server, streams: int, **flags: Any) -> Figures:
        """One brief try at a fixed level."""
        shape = {"tokens": self._scaled(100), "rounds": 1, "ramp_s": self.scale, "tries": 1}
        return self._load(server, streams=self._scaled(streams), **shape | flags)[-1]

    def idle(self, server: Server, rounds: int, **flags: Any) -> Figures:
        return self.level(server, 1, tokens=5, rounds=self._scaled(rounds), ramp_s=0, **flags)

    def after_quiet(self, server: Server, **flags: Any) -> Figures:
        pause = _QUIET_SECONDS * self.scale
        return self.idle(server, 9 if self.full else 3, pause_s=pause, **flags)

    def short(self, server: Server, **flags: Any) -> Figures:
        rounds = self._scaled(8 if "rag" in flags.get("service", "") else 50)
        return self.level(server, 32, tokens=20, gap_ms=0, rounds=rounds, ramp_s=0, **flags)

    def long(self, server: Server) -> Figures:
        return self.level(server, 1, tokens=self._scaled(100_000), gap_ms=0, ramp_s=0, memory=True)

    def open_streams(self, server: Server) -> Figures:
        """The streams are slow, so that all are open together and none is late."""
        level = self.level(server, 500, tokens=30, gap_ms=100, ramp_s=2, memory=True)
        return level | {"kb_per_stream": round(level["memory_growth_kb"] / level["streams"])}

    def search(self, server: Server, mode: Mode, collection: str) -> Figures:
        client, seconds = server.client(), []
        for question in Corpus(self.passages).questions()[: 1 + self._scaled(_SEARCHES)]:
            began = time.perf_counter()
            if not client.search(question, collection=collection, mode=mode):
                raise RuntimeError(f"nothing was found for {question!r}")
            seconds.append(time.perf_counter() - began)
        return {"first_s": round(seconds[0], 2), "search_ms": round(median(seconds[1:]) * 1000, 1)}

    def ingest(self, server: Server) -> Figures:
        server.client().ingest(b"The first ingest starts its workers.", "a.txt", collection="new")
        began = time.perf_counter()
        return {"passages_per_s": round(self._ingest(server, 0) / (time.perf_counter() - began))}

    def held_while_ingesting(self, server: Server, streams: int) -> Figures:
        ended = threading.Event()

        def keep_ingesting() -> int:
            began, passages, seeds = time.perf_counter(), 0, count(1)
            while not ended.is_set():
                passages += self._ingest(server, next(seeds))
            return round(passages / (time.perf_counter() - began))

        with ThreadPoolExecutor() as pool:
            rate = pool.submit(keep_ingesting)
            try:
                held = self.held(server, streams)
            finally:
                ended.set()
            return held | {"passages_per_s": rate.result()}

    def _ingest(self, server: Server, seed: int) -> int:
        content = json_lines(Corpus(4 + self._scaled(_INGESTED_PASSAGES), seed).passages())
        documents = server.client().ingest(content, "new.jsonl", collection="new")
        return sum(document["passages"] for document in documents)

    def _load(self, server: Server, **flags: Any) -> list[Figures]:
        asked = {"questions": self.questions} if "rag" in flags.get("service", "") else {}
        return server.load(**asked, **flags)

    def _scaled(self, number: int) -> int:
        return max(round(number * self.scale), 1)
