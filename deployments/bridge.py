"""The Pulsar bridge as an actor: a Serve deployment of one replica, which Serve restarts."""

from collections.abc import Callable, Mapping

from ray import serve

from deployments.replicas import DRAIN_SECONDS, BaseReplica, Handles
from serve_app.config import Config

NAME = "pulsar-bridge"


class BridgeReplica(BaseReplica):
    async def __init__(self, config: Config, handles: Handles) -> None:  # type: ignore[misc]
        from serve_app.trustgraph.bus.bridge import open_bridge  # only this actor loads Pulsar

        services = self._set_up(config, handles)
        await self._resources.enter_async_context(open_bridge(config, services, DRAIN_SECONDS))

    async def down(self) -> list[str]:
        """The gateway asks the services itself, and readiness does not wait for the broker."""
        return []


def attach(
    config: Config,
    services: Mapping[str, serve.Application],
    deployment: Callable[[type, str], serve.Deployment],
) -> dict[str, serve.Application]:
    """The bridge by its name, if the config has a broker. Bind it to the application's ingress."""
    if not config.pulsar:
        return {}
    called = {name: service for name, service in services.items() if name != "library"}
    return {NAME: deployment(BridgeReplica, NAME).bind(config, called)}
