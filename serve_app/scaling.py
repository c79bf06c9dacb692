"""The `scaling` section of the config: how many replicas each service has, and where."""

from typing import Literal, Self

from pydantic import Field, model_validator

from serve_app.settings import Seconds, Settings

Scalable = Literal["gateway", "llm", "prompt", "library", "document-rag", "graph-rag", "agent"]
MAX_REPLICAS = 10_000


class ServiceScaling(Settings):
    replicas: int = Field(1, ge=1, le=MAX_REPLICAS)
    max_replicas: int | None = Field(None, ge=1, le=MAX_REPLICAS)
    streams_per_replica: int | None = Field(None, ge=1)
    cpus: float = Field(0, ge=0, allow_inf_nan=False)
    node_labels: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.most < self.replicas:
            raise ValueError("max_replicas is less than replicas")
        if self.streams_per_replica and not self.max_replicas:
            raise ValueError("streams_per_replica needs max_replicas")
        return self

    @property
    def most(self) -> int:
        return self.max_replicas or self.replicas


class ScalingConfig(Settings):
    services: dict[Scalable, ServiceScaling] = {}
    upscale_delay: Seconds = 10
    downscale_delay: Seconds = 300
    shared_folder: bool = False

    def of(self, name: str) -> ServiceScaling:
        return next((one for key, one in self.services.items() if key == name), ServiceScaling())
