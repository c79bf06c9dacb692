"""The server's settings. They hold no secret: keys and the token come from the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
import yaml
from pydantic import AfterValidator, Field, JsonValue, ValidationError, model_validator

from serve_app.agent.settings import AgentConfig
from serve_app.errors import HeadwaterError, SetupError, describe
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.settings import ModelId, Seconds, Settings

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
FLAGS = ("host", "port", "data", "model")


class ModelConfig(Settings):
    id: ModelId
    base_url: str | None = None
    api_key_variable: str | None = None
    context_window: int | None = Field(None, ge=256)
    first_token_timeout: Seconds = 300
    token_timeout: Seconds = 120
    streaming: bool = True
    options: dict[str, JsonValue] = {}
    extra_body: dict[str, JsonValue] = {}

    @property
    def provider(self) -> str:
        return self.id.partition(":")[0]

    @property
    def name(self) -> str:
        return self.id.partition(":")[2]

    @property
    def window(self) -> int:
        """The tokens that a prompt and its answer may take together."""
        return self.context_window or (2048 if self.provider == "local" else 8192)


def _absolute(location: str) -> str:
    """Replicas have a working directory of their own."""
    return location if "://" in location else str(Path(location).expanduser().absolute())


class Config(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8088, ge=1, le=65535)
    allowed_hosts: list[str] = []
    allowed_origins: list[Annotated[str, Field(pattern=r"^[\w+.-]+://[^/*\s]+/?$")]] = []
    keep_alive: Seconds = 15
    data: Annotated[str, Field(min_length=1), AfterValidator(_absolute)] = Field(
        default_factory=lambda: platformdirs.user_data_dir("headwater")
    )
    model: str = DEFAULT_MODEL
    models: dict[str, ModelConfig] = {}
    service_models: dict[str, str] = {}
    embedding: EmbeddingConfig = EmbeddingConfig()
    agent: AgentConfig = AgentConfig()

    @model_validator(mode="before")
    @classmethod
    def _name_every_model(cls, given: Any) -> Any:
        """A model's id defaults to its key, and the default model needs no entry."""
        models = given.get("models", {}) if isinstance(given, dict) else None
        if not isinstance(models, dict):
            return given
        named: dict[str, Any] = {str(given.get("model", DEFAULT_MODEL)): {}} | models
        return given | {
            "models": {
                name: {"id": name} | (entry or {}) if isinstance(entry, dict | None) else entry
                for name, entry in named.items()
            }
        }

    def model_named(self, name: str | None) -> ModelConfig:
        """The model that a request asks for; the default one if it names none."""
        if model := self.models.get(name or self.model):
            return model
        known = ", ".join(self.models)
        raise HeadwaterError("not-found", f"unknown model {name!r}; this server has {known}")

    @classmethod
    def checked(cls, settings: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(settings))
        except ValidationError as error:
            raise SetupError(f"bad config: {describe(error)}") from None


def load_config(path: str | None = None, **flags: Any) -> Config:
    """Flags win over `HEADWATER_*` variables, and those over the file."""
    path = path or os.environ.get("HEADWATER_CONFIG")
    variables = {name: os.environ.get(f"HEADWATER_{name.upper()}") or None for name in FLAGS}
    settings = _read(Path(path)) if path else {}
    for layer in (variables, flags):
        settings |= {name: value for name, value in layer.items() if value is not None}
    return Config.checked(settings)


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise SetupError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise SetupError(f"{path} must hold settings as `key: value` lines")
    return settings
