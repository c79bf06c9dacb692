"""The `limits` section of the config."""

from pydantic import Field

from serve_app.settings import Seconds, Settings


class KeyLimits(Settings):
    """What a key leaves as None is taken from the config."""

    requests_per_minute: int | None = Field(None, ge=1)
    tokens_per_minute: int | None = Field(None, ge=1)
    open_streams: int | None = Field(None, ge=1)


class OverloadConfig(Settings):
    """With `max_lag` None, no stream is refused for overload."""

    max_lag: Seconds | None = 0.04
    min_streams: int = Field(64, ge=1)


class LimitsConfig(Settings):
    requests_per_minute: int = Field(60_000, ge=1)
    tokens_per_minute: int = Field(10_000_000, ge=1)
    open_streams: int = Field(2_000, ge=1)
    overload: OverloadConfig = OverloadConfig()
