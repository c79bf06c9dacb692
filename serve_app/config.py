"""The server's settings. They hold no secret: keys and the token come from the environment."""

import math
import os
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
import yaml
from pydantic import AfterValidator, Field, JsonValue, ValidationError, model_validator

from serve_app.agent.settings import AgentConfig
from serve_app.errors import HeadwaterError, SetupError, describe
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.quota.settings import LimitsConfig
from serve_app.scaling import ScalingConfig
from serve_app.settings import ImportPath, ModelSettings, Seconds, Settings, absolute
from serve_app.trustgraph.bus.settings import PulsarConfig

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
FLAGS = ("host", "port", "data", "model", "pulsar")
VLLM_ENGINE = "vllm-engine"
SERVICES = ("llm", "prompt", "library", "document-rag", "graph-rag", "agent")


def _url_or_absolute(location: str) -> str:
    return location if "://" in location else absolute(location)


class EngineLayout(Settings, extra="ignore", strict=True):
    """Those of vLLM's engine arguments that say which GPUs it takes."""

    tensor_parallel_size: int = Field(1, ge=1, le=1024)
    pipeline_parallel_size: int = Field(1, ge=1, le=1024)
    data_parallel_size: int = Field(1, ge=1, le=1024)
    prefill_context_parallel_size: int = Field(1, ge=1, le=1024)
    device_ids: list[Annotated[int, Field(ge=0)]] | None = None

    def devices(self, first_free: int) -> list[int]:
        if self.device_ids is not None:
            return self.device_ids
        count = math.prod(self.model_dump(exclude={"device_ids"}).values())
        return list(range(first_free, first_free + count))


class ModelConfig(ModelSettings):
    base_url: str | None = None
    api_key_variable: str | None = None
    context_window: int | None = Field(None, ge=256)
    first_token_timeout: Seconds = 300
    token_timeout: Seconds = 120
    streaming: bool = True
    options: dict[str, JsonValue] = {}
    extra_body: dict[str, JsonValue] = {}
    generator: ImportPath | None = None
    retries: int = Field(2, ge=0, le=10)
    max_retry_wait: Seconds = 10
    fallback: list[str] = []

    @model_validator(mode="after")
    def _says_which_gpus(self) -> Self:
        if self.provider == VLLM_ENGINE:
            EngineLayout.model_validate(self.options)
        return self

    @property
    def window(self) -> int:
        """The tokens that a prompt and its answer may take together."""
        return self.context_window or (2048 if self.provider == "local" else 8192)


class Config(Settings):
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8088, ge=1, le=65535)
    allowed_hosts: list[str] = []
    allowed_origins: list[Annotated[str, Field(pattern=r"^[\w+.-]+://[^/*\s]+/?$")]] = []
    keep_alive: Seconds = 15
    data: Annotated[str, Field(min_length=1), AfterValidator(_url_or_absolute)] = Field(
        default_factory=lambda: platformdirs.user_data_dir("headwater")
    )
    model: str = DEFAULT_MODEL
    models: dict[str, ModelConfig] = {}
    service_models: dict[str, str] = {}
    embedding: EmbeddingConfig = EmbeddingConfig()
    agent: AgentConfig = AgentConfig()
    limits: LimitsConfig = LimitsConfig()
    scaling: ScalingConfig = ScalingConfig()
    pulsar: PulsarConfig | None = None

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

    @model_validator(mode="after")
    def _names_known_models(self) -> Self:
        uses = [(f"service_models.{key}", name) for key, name in self.service_models.items()]
        for key, model in self.models.items():
            uses += [(f"models.{key}.fallback", name) for name in model.fallback]
        for place, name in uses:
            if name not in self.models:
                raise ValueError(f"{place}: {name!r} is not in models ({', '.join(self.models)})")
        try:
            TopologicalSorter({key: m.fallback for key, m in self.models.items()}).prepare()
        except CycleError as error:
            circle = " -> ".join(reversed(error.args[1]))
            raise ValueError(f"fallback goes in a circle: {circle}") from None
        return self

    @model_validator(mode="after")
    def _give_each_service_a_model(self) -> Self:
        for service in self.service_models:
            if service not in SERVICES:
                raise ValueError(f"service_models: {service!r} is not one of {', '.join(SERVICES)}")
        # Else a service would fit its prompt to one model, and a service behind it ask another.
        if self.service_models:
            for service in SERVICES:
                self.service_models.setdefault(service, self.model)
        return self

    @property
    def engine_devices(self) -> dict[str, list[int]]:
        """For each vLLM engine, its GPUs among those of the `llm` deployment."""
        devices: dict[str, list[int]] = {}
        first_free = 0
        for name, model in self.models.items():
            if model.provider == VLLM_ENGINE:
                devices[name] = EngineLayout.model_validate(model.options).devices(first_free)
                first_free = max(first_free, max(devices[name], default=-1) + 1)
        return devices

    @property
    def gpus(self) -> int:
        """The GPUs that the `llm` deployment must ask Ray for."""
        return max((gpu + 1 for gpus in self.engine_devices.values() for gpu in gpus), default=0)

    def fallback_order(self, name: str) -> list[str]:
        """The model and then its fallbacks, each followed by its own."""
        order: list[str] = []
        pending = [name]
        while pending:
            if (name := pending.pop()) not in order:
                order.append(name)
                pending += reversed(self.models[name].fallback)
        return order

    def model_key(self, name: str | None) -> str | None:
        """The entry that a request means: by its key, else by an id or name that no other has."""
        if (key := name or self.model) in self.models:
            return key
        keys = [key for key, model in self.models.items() if name in (model.id, model.name)]
        return keys[0] if len(keys) == 1 else None

    def model_named(self, name: str | None) -> ModelConfig:
        """The model that a request asks for; the default one if it names none."""
        return self.models[self.known_key(name)]

    def known_key(self, name: str | None) -> str:
        """As `model_key`, but refuses a name that means no entry."""
        if key := self.model_key(name):
            return key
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
        given = {name: value for name, value in layer.items() if value is not None}
        if isinstance(given.get("pulsar"), str) and isinstance(settings.get("pulsar"), dict):
            given["pulsar"] = settings["pulsar"] | {"url": given["pulsar"]}
        settings |= given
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
