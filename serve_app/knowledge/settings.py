"""The `embedding` section of the config."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from serve_app.settings import ModelId, ModelSettings, Seconds

DEFAULT_EMBEDDING_MODEL = "local:Xenova/all-MiniLM-L6-v2"

Pooling = Literal["mean", "cls"]

_OWN_SETTINGS = {
    "local": {"pooling"},
    "openai": {"base_url", "api_key_variable", "batch_size", "timeout", "retries"},
}


class EmbeddingConfig(ModelSettings):
    """What is None is taken from the model's own files, or has a default that suits the model."""

    id: ModelId = DEFAULT_EMBEDDING_MODEL
    window: int | None = Field(None, ge=32)
    query_prefix: str | None = Field(None, max_length=500)
    passage_prefix: str | None = Field(None, max_length=500)
    pooling: Pooling | None = None
    base_url: str | None = None
    api_key_variable: str | None = None
    batch_size: int = Field(32, ge=1, le=2048)
    timeout: Seconds = 120
    retries: int = Field(5, ge=0, le=20)

    @property
    def identity(self) -> str:
        """Equal for two configs that give a passage the same vector."""
        shaping = {"pooling": self.pooling, "passage_prefix": self.passage_prefix}
        given = [f"{key} {value!r}" for key, value in shaping.items() if value is not None]
        return f"{self.id} with {' and '.join(given)}" if given else self.id

    @model_validator(mode="after")
    def _suits_the_provider(self) -> Self:
        if self.provider not in _OWN_SETTINGS:
            raise ValueError(f"the model must be local:NAME or openai:NAME, not {self.id}")
        changed = self.model_dump(exclude_defaults=True).keys()
        for provider, own in _OWN_SETTINGS.items():
            if provider != self.provider and (idle := sorted(own & changed)):
                raise ValueError(f"{idle[0]} is only for {provider}: models")
        return self


def way_back(before: str, now: str) -> str:
    """What to change in the config, so that its `identity` is as it was before."""
    old_id, _, old_shaping = before.partition(" with ")
    new_id, _, new_shaping = now.partition(" with ")
    steps = [f"set embedding.id to {old_id}"] if old_id != new_id else []
    for key in ("pooling", "passage_prefix"):
        old, new = (_shaped(key, shaping) for shaping in (old_shaping, new_shaping))
        if old != new:
            steps.append(f"set embedding.{key} to {old}" if old else f"remove embedding.{key}")
    return " and ".join(steps)


def _shaped(key: str, shaping: str) -> str:
    found = re.fullmatch(
        r"(pooling (?P<pooling>'\w+'))?( and )?(passage_prefix (?P<passage_prefix>.+))?", shaping
    )
    return (found and found[key]) or ""
