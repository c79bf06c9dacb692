"""What Headwater aims at. Most targets are a ratio to another row of the same run."""

from typing import NamedTuple

from benchmarks.tally import Figures

Results = dict[str, Figures]
# Streams held, as a multiple of Portkey's.
HELD = {
    "text-completion/sse": 2.5,
    "text-completion/ws": 2.5,
    "text-completion/openai": 2.5,
    "prompt/sse": 2,
    "agent/sse": 1.5,
    "document-rag/sse": 1,
    "graph-rag/sse": 0.5,
}
_FIRST_TOKEN = {"text-completion": 0.2, "prompt": 0.2, "document-rag": 1, "graph-rag": 2}
_LLM = "text-completion/sse"
_HIGHER_IS_BETTER = ("streams", "answers_per_s", "tokens_per_s")


class Target(NamedTuple):
    """With no `reference` row, the bound is on the figure itself."""

    title: str
    figure: str
    row: str
    reference: str | None
    bound: float

    @property
    def at_least(self) -> bool:
        return self.figure in _HIGHER_IS_BETTER

    def value(self, results: Results, row: str | None) -> float | None:
        """None if it was not measured, or if any of its requests failed."""
        figures = results.get(row or "", {})
        return None if figures.get("failures") else figures.get(self.figure)

    def measured(self, results: Results) -> float | None:
        ours, theirs = self.value(results, self.row), self.value(results, self.reference)
        if ours is None or not self.reference:
            return ours
        return ours / theirs if theirs else None

    def verdict(self, results: Results) -> str:
        if (measured := self.measured(results)) is None:
            return "missed" if results.get(self.row, {}).get("failures") else "not measured"
        met = measured >= self.bound if self.at_least else measured <= self.bound
        return "met" if met else "missed"


TARGETS = [
    *(Target("Streams held", "streams", f"held/{n}", "held/portkey", x) for n, x in HELD.items()),
    Target("CPU per token, µs", "cpu_us_per_token", f"held/{_LLM}", "held/portkey", 0.5),
    *(
        Target(title, "first_ms_p50", f"{kind}/{service}/sse", f"{kind}/portkey", bound)
        for kind, title in (("idle", "First token, ms"), ("quiet", "The same after quiet, ms"))
        for service, bound in _FIRST_TOKEN.items()
    ),
    Target("Token delay, ms", "delay_ms_p50", f"idle/{_LLM}", "idle/relay", 3),
    *(
        Target("Short answers/s", "answers_per_s", f"short/{_LLM}{how}", f"short/portkey{how}", 1.5)
        for how in ("", "/whole")
    ),
    Target("One long stream, tokens/s", "tokens_per_s", f"long/{_LLM}", "long/relay", 0.5),
    # The model sends 17,000 KB of events for it, so a server that keeps them misses this.
    Target("Its growth in memory, KB", "memory_growth_kb", f"long/{_LLM}", None, 5000),
    Target("Memory for a stream, KB", "kb_per_stream", f"memory/{_LLM}", None, 100),
    Target("Until ready, s", "ready_s", "start/headwater", "start/empty-app", 1.25),
    Target("Idle memory, MB", "memory_mb", "start/headwater/no-model", "start/empty-app", 2),
]
