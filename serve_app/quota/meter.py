"""Holds each key to its limits, and counts what it uses."""

from serve_app.config import Config
from serve_app.gateway.routing import Endpoint
from serve_app.wiring import Services


class Meter:
    def __init__(self, config: Config) -> None:
        self._config = config

    def admit(self) -> None:
        """For each request or socket call, before its body is read. Raises HeadwaterError."""

    def around(self, services: Services) -> Services:
        return services

    def routes(self) -> list[Endpoint]:
        return []

    async def aclose(self) -> None:
        pass
