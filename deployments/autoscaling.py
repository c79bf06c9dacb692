"""The gateway's autoscaling policy. It runs in Serve's controller, so it imports little."""

from typing import Any

from ray.serve.config import AutoscalingContext

OPEN_STREAMS = "open_streams"


def by_open_streams(context: AutoscalingContext) -> tuple[float, dict[str, Any]]:
    """Serve counts only the requests that it routes, and a gateway takes its own."""
    streams = (context.aggregated_metrics or {}).get(OPEN_STREAMS)
    if not (streams and context.config):
        return context.target_num_replicas, {}
    return sum(streams.values()) / context.config.get_target_ongoing_requests(), {}
