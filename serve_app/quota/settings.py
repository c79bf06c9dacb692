"""The `limits` section of the config."""

from pydantic import Field

from serve_app.settings import Settings


class KeyLimits(Settings):
    """What a key leaves as None is taken from the config."""

    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1)
    open_streams: int | None = Field(None, ge=1)


class LimitsConfig(KeyLimits):
    pass
