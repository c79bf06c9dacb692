"""The Ray Serve shell of the gateway."""

import asyncio

from starlette.types import ASGIApp

from deployments.autoscaling import OPEN_STREAMS
from deployments.census import ServeCensus
from deployments.placement import report_unusable_nodes
from deployments.replicas import DRAIN_SECONDS, BaseReplica, Handles
from deployments.siblings import sharing_limits
from serve_app.config import Config
from serve_app.gateway.app import Gateway
from serve_app.gateway.listener import bind, listeners_on, listening
from serve_app.quota.meter import Meter

# For a load balancer to see that a node's last gateway is leaving.
NOTICE_SECONDS = 10


class GatewayReplica(BaseReplica):
    """Listens itself. Ray's direct ingress reads bodies without bound, and cannot bind its port
    again while old connections linger."""

    async def __init__(self, config: Config, handles: Handles) -> None:  # type: ignore[misc]
        self._port, self._leaving = config.port, False
        self._links = self._set_up(config, handles)
        meter = Meter(config, lambda service: self._links[service].lag)
        self._gateway = Gateway(config, self._links, self.down, ServeCensus(), meter)
        self._resources.push_async_callback(self._gateway.aclose)
        siblings = await self._resources.enter_async_context(sharing_limits(meter))
        if not siblings:
            bind(config.host, config.port).close()  # the port is never shared with a stranger
        bound = bind(config.host, config.port, shared=True)
        self._listener = await self._resources.enter_async_context(
            listening(self._gateway, bound, config.keep_alive, grace=1)
        )
        self._resources.push_async_callback(self._drain)
        self._resources.callback(asyncio.create_task(report_unusable_nodes(config)).cancel)

    async def down(self) -> list[str]:
        return ["gateway"] if self._leaving else await super().down()

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return {OPEN_STREAMS: sum(link.open_streams for link in self._links.values())}

    async def _drain(self) -> None:
        """Serve waits only for the requests that it routed here."""
        if await asyncio.to_thread(listeners_on, self._port) <= 1:
            self._leaving = True
            await asyncio.sleep(NOTICE_SECONDS)
        await self._listener.drain(DRAIN_SECONDS)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._gateway
