"""Finds what would stop the server before Ray starts, and downloads what it needs."""

import os
import tempfile
from pathlib import Path

from serve_app.access import local_servers
from serve_app.config import VLLM_ENGINE, Config
from serve_app.errors import SetupError
from serve_app.gateway.access import Access
from serve_app.gateway.listener import bind
from serve_app.knowledge import embedding
from serve_app.launch.cluster import NODE_ENVIRONMENT
from serve_app.llm import models, vllm_engine
from serve_app.local import files

# Without them that mode opens a second port, which reads without bound, and refuses large files.
_NEEDED_BY_THROUGHPUT_MODE = (
    "RAY_SERVE_ENABLE_DIRECT_INGRESS",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH",
)


def check(config: Config) -> None:
    Access(config)
    bind(config.host, config.port).close()
    for model in config.models.values():
        models.check(model)
    if config.pulsar:
        config.pulsar.check_files()
    if "://" not in config.data:
        try:
            Path(config.data).mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=config.data).close()
        except OSError as error:
            raise SetupError(f"cannot keep data in {config.data}: {error.strerror}") from None
    local_servers.announce(config)


def check_node(config: Config) -> list[str]:
    """Runs on each node of a cluster. Returns those of Ray's variables that it can do without."""
    lacking = [name for name, value in NODE_ENVIRONMENT.items() if os.environ.get(name) != value]
    if os.environ.get("RAY_AUTH_MODE", "token").lower() != "token":  # token is Ray's default
        raise SetupError("anyone could run code here: start Ray with RAY_AUTH_MODE=token")
    if "RAY_SERVE_THROUGHPUT_OPTIMIZED" not in lacking:
        for name in _NEEDED_BY_THROUGHPUT_MODE:
            if name in lacking:
                raise SetupError(f"start Ray with {name}={NODE_ENVIRONMENT[name]}")
    Access(config)
    for model in config.models.values():
        if model.provider != VLLM_ENGINE:  # only the nodes with GPUs need vLLM
            models.check(model)
    if config.embedding.provider != "local":
        embedding.fetch(config.embedding)
    if config.pulsar:
        config.pulsar.check_files()
    return [name for name in lacking if name != "RAY_AUTH_MODE"]


def download(config: Config) -> None:
    for model in config.models.values():
        if model.provider == "local":
            files.fetch(model.name)
        elif model.provider == VLLM_ENGINE:
            vllm_engine.fetch(model)
    embedding.fetch(config.embedding)
