"""A census in Prometheus's text format. Each series belongs to one replica, so none ever falls."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from serve_app.observability.census import GATEWAY, Deployment, Replica
from serve_app.observability.metrics import Histogram, Tally

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
METRICS = {
    "open_streams": ("gauge", "Streams that have begun and not ended."),
    "streams": ("counter", "Streams that have ended, in any way."),
    "first_token_seconds": (
        "histogram",
        "From a call's arrival at the service to its first token.",
    ),
    "token_gap_seconds": (
        "histogram",
        "From one piece of output, of one or more tokens, to the next.",
    ),
    "tokens": ("counter", "Tokens of complete answers, as the provider reports them."),
    "errors": ("counter", "Streams that ended with an error."),
    "cancels": ("counter", "Streams that the caller left."),
    "fallbacks": ("counter", "Streams that another model than the one asked for answered."),
    "lost_streams": ("counter", "Streams that ended because the called service went away."),
    "open_requests": ("gauge", "A gateway's open HTTP requests and sockets."),
    "responses": ("counter", "A gateway's responses, by HTTP status."),
    "replica_up": ("gauge", "1 if the replica's figures are in this scrape."),
    "replica_cpu_seconds": ("counter", "CPU time of the replica's process."),
    "replica_memory_bytes": ("gauge", "Resident memory of the replica's process."),
}
Labels = dict[str, str]


def exposition(deployments: Sequence[Deployment]) -> bytes:
    page = _Page()
    for deployment in deployments:
        for replica in deployment.replicas:
            page.add_replica(deployment.name, replica)
    return generate_latest(page)


class _Page:
    def __init__(self) -> None:
        self._metrics = {
            name: Metric(f"headwater_{name}", about, kind)
            for name, (kind, about) in METRICS.items()
        }

    def collect(self) -> Iterable[Metric]:
        return self._metrics.values()

    def add_replica(self, service: str, replica: Replica) -> None:
        labels, counted = {"service": service, "replica": replica.id}, replica.counted
        self._add("replica_up", labels, bool(counted))
        if not counted:
            return
        self._add("replica_cpu_seconds", labels, counted.cpu_seconds)
        self._add("replica_memory_bytes", labels, counted.memory_bytes)
        for called, count in counted.lost.items():
            self._add("lost_streams", labels | {"called": called}, count)
        if service == GATEWAY:
            self._add("open_requests", labels, counted.traffic.open)
            for status, count in counted.traffic.responses.items():
                self._add("responses", labels | {"status": str(status)}, count)
        for (name, model), tally in counted.tallies.items():
            if name == service:
                self._add_tally(labels | {"model": model}, tally)

    def _add_tally(self, labels: Labels, tally: Tally) -> None:
        self._add("open_streams", labels, tally.open)
        self._add("streams", labels, tally.ended)
        self._add("cancels", labels, tally.cancels)
        self._add("tokens", labels | {"direction": "in"}, tally.tokens_in)
        self._add("tokens", labels | {"direction": "out"}, tally.tokens_out)
        for code, count in tally.errors.items():
            self._add("errors", labels | {"code": code}, count)
        for model, count in tally.fallbacks.items():
            self._add("fallbacks", labels | {"fallback": model}, count)
        self._add_histogram("first_token_seconds", labels, tally.first_token)
        self._add_histogram("token_gap_seconds", labels, tally.gaps)

    def _add_histogram(self, name: str, labels: Labels, histogram: Histogram) -> None:
        bounds = [*(str(float(bound)) for bound in histogram.bounds), "+Inf"]
        for bound, count in zip(bounds, accumulate(histogram.counts), strict=True):
            self._add(name, labels | {"le": bound}, count, "_bucket")
        self._add(name, labels, sum(histogram.counts), "_count")
        self._add(name, labels, histogram.sum, "_sum")

    def _add(self, name: str, labels: Labels, value: float, suffix: str = "") -> None:
        metric = self._metrics[name]
        suffix = "_total" if metric.type == "counter" else suffix
        metric.add_sample(metric.name + suffix, labels, value)
