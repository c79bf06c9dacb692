"""Finds what would stop the server before Ray starts, and downloads what it needs."""

import tempfile
from pathlib import Path

from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.gateway.access import Access
from serve_app.gateway.listener import bind
from serve_app.knowledge import embedding
from serve_app.llm import models, vllm_engine
from serve_app.local import files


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


def download(config: Config) -> None:
    for model in config.models.values():
        if model.provider == "local":
            files.fetch(model.name)
        elif model.provider == "vllm-engine":
            vllm_engine.fetch(model)
    embedding.fetch(config.embedding)
