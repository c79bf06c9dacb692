"""Serve's options for each deployment: how many replicas, on which nodes, and how they roll."""

import asyncio
import logging
from typing import Any

import ray

from deployments.autoscaling import by_open_streams
from serve_app.config import Config
from serve_app.errors import SetupError

STREAMS_PER_REPLICA = 200
# An ingest keeps a core busy, where a stream mostly waits.
INGESTS_PER_REPLICA = 8
_ON_HEAD_NODE = {"node:__internal_head__": 0.001}
_WATCH_SECONDS = 30

logger = logging.getLogger(__name__)


def check_data_is_shared(config: Config) -> None:
    if _has_local_data(config) and ray.is_initialized():
        nodes = sum(node["Alive"] for node in ray.nodes())  # type: ignore[no-untyped-call]
        if nodes > 1:
            raise SetupError(
                f"{config.data} is a local folder and this cluster has {nodes} nodes, which would "
                "each give different answers; use --data s3://BUCKET/PREFIX, or set "
                "scaling.shared_folder if every node mounts that folder"
            )


async def report_unusable_nodes(config: Config) -> None:
    """Says why a node that joins a cluster with a local folder is given no replica."""
    try:
        while _has_local_data(config):
            await asyncio.to_thread(check_data_is_shared, config)
            await asyncio.sleep(_WATCH_SECONDS)
    except SetupError as error:
        logger.warning("every replica stays on the head node: %s", error)


def options_for(name: str, config: Config) -> dict[str, Any]:
    scaling = config.scaling.of(name)
    gpus = config.gpus if name == "llm" else 0
    actor: dict[str, Any] = {"num_cpus": scaling.cpus, "num_gpus": gpus}
    if scaling.node_labels:
        actor["label_selector"] = scaling.node_labels
    # A node that joins later has no copy of a local folder, and a lone gateway keeps its address.
    is_lone_gateway = name == "gateway" and scaling.most == 1 and not scaling.node_labels
    if _has_local_data(config) or is_lone_gateway:
        actor["resources"] = _ON_HEAD_NODE
    # New replicas start before old ones stop, unless they would wait for the old ones' GPUs.
    options = {"ray_actor_options": actor, "max_surge_percent": 0 if gpus else 100}
    if replicas := fixed_replicas(name, config):
        return options | {"num_replicas": replicas}
    return options | {"autoscaling_config": _autoscaling(name, config)}


def fixed_replicas(name: str, config: Config) -> int | None:
    scaling = config.scaling.of(name)
    return scaling.replicas if scaling.most == scaling.replicas else None


def _autoscaling(name: str, config: Config) -> dict[str, Any]:
    scaling = config.scaling.of(name)
    usual = INGESTS_PER_REPLICA if name == "library" else STREAMS_PER_REPLICA
    policy = {"policy": {"policy_function": by_open_streams}} if name == "gateway" else {}
    return policy | {
        "min_replicas": scaling.replicas,
        "max_replicas": scaling.most,
        "target_ongoing_requests": scaling.streams_per_replica or usual,
        "upscale_delay_s": config.scaling.upscale_delay,
        "downscale_delay_s": config.scaling.downscale_delay,
        "look_back_period_s": 15,
    }


def _has_local_data(config: Config) -> bool:
    is_folder = "://" not in config.data or config.data.startswith("file://")
    return is_folder and not config.scaling.shared_folder
