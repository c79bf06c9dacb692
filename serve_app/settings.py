"""The parts that every section of the config is made of."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _has_provider(model_id: str) -> str:
    provider, _, name = model_id.partition(":")
    if not (provider and name):
        raise ValueError(f"{model_id!r} is not PROVIDER:NAME, such as openai:gpt-4.1")
    return model_id


def absolute(path: str) -> str:
    """Replicas have a working directory of their own."""
    return str(Path(path).expanduser().absolute())


def _import_path(path: str) -> str:
    place, _, function = path.rpartition(":")
    if not (place and function.isidentifier()):
        raise ValueError(f"{path!r} is not FILE.py:FUNCTION or MODULE:FUNCTION")
    return f"{absolute(place)}:{function}" if place.endswith(".py") else path


ImportPath = Annotated[str, AfterValidator(_import_path)]
ModelId = Annotated[str, AfterValidator(_has_provider)]
Seconds = Annotated[float, Field(gt=0)]


class ModelSettings(Settings):
    id: ModelId

    @property
    def provider(self) -> str:
        return self.id.partition(":")[0]

    @property
    def name(self) -> str:
        return self.id.partition(":")[2]
