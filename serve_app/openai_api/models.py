"""What the model names stand for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from serve_app.config import Config
from serve_app.openai_api.errors import FieldError
from serve_app.settings import ModelSettings

_RAG = ("document-rag", "graph-rag")


@dataclass(frozen=True)
class Target:
    """For the service `llm`, `subject` is a key of the config's models, and else a collection."""

    service: str
    subject: str


def names_of(model: ModelSettings) -> tuple[str, str]:
    return model.id, model.name


def target_of(config: Config, name: str) -> Target:
    service, slash, collection = name.partition("/")
    is_service = service in (*_RAG, "agent") and (0 < len(collection) <= 200 or not slash)
    if is_service and name not in config.models:
        return Target(service, collection or "default")
    if key := config.model_key(name):
        return Target("llm", key)
    known = ", ".join([*config.models, *(f"{service}/COLLECTION" for service in _RAG), "agent"])
    cause = f"unknown model {name!r:.200}; this server has {known}"
    if name in names_of(config.embedding):
        cause = f"{name} gives embeddings, and cannot chat; choose from {known}"
    raise FieldError("model", cause, "not-found")


def listed(config: Config, collections: Iterable[str]) -> list[str]:
    """The default model is first, which is the one that chat applications choose."""
    names = [config.model, *config.models, "agent"]
    for collection in collections:
        names += (f"{service}/{collection}" for service in _RAG)
        if collection != "default":
            names.append(f"agent/{collection}")
    return list(dict.fromkeys([*names, config.embedding.id]))


def model_object(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "headwater"}
