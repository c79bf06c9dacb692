"""The parts that every section of the config is made of."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _has_provider(model_id: str) -> str:
    provider, _, name = model_id.partition(":")
    if not (provider and name):
        raise ValueError(f"{model_id!r} is not PROVIDER:NAME, such as openai:gpt-4.1")
    return model_id


ModelId = Annotated[str, AfterValidator(_has_provider)]
Seconds = Annotated[float, Field(gt=0)]
