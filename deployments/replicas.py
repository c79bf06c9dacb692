"""The Ray Serve shell of a service."""

import asyncio
import resource
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any

import ray
from pydantic import TypeAdapter, ValidationError
from ray.serve.handle import DeploymentHandle

from deployments import bucket
from deployments.collecting import collect_seldom_when_busy
from deployments.placement import fixed_replicas
from deployments.priority import Background
from deployments.trunk import Link, Sender, handing_over
from deployments.trunk.wire import Start
from serve_app.aws_variables import complete_aws_variables
from serve_app.config import Config
from serve_app.errors import describe
from serve_app.events import Failed
from serve_app.observability import logs
from serve_app.observability.metrics import open_streams
from serve_app.requests import Caller
from serve_app.service import Stream
from serve_app.wiring import BLUEPRINTS, open_one

Handles = Mapping[str, DeploymentHandle[Any]]

DRAIN_SECONDS = 600
HEALTH_SECONDS = 2
MAX_OPEN_FILES = 65536


class BaseReplica:
    def _set_up(self, config: Config, handles: Handles) -> dict[str, Link]:
        """Readies this process, and gives a link to each service that it calls."""
        complete_aws_variables(config.data)
        logs.install()
        self._handles = handles
        self._resources = AsyncExitStack()
        _allow_many_sockets()
        links: dict[str, Link] = {}
        links |= {name: Link(handle, links) for name, handle in handles.items()}
        collecting = collect_seldom_when_busy(
            lambda: max(open_streams(), sum(link.open_streams for link in links.values()))
        )
        self._resources.callback(asyncio.create_task(collecting).cancel)
        return links

    async def down(self) -> list[str]:
        """The services behind this one that do not answer now."""

        async def ask(name: str) -> list[str]:
            response: Any = self._handles[name].down.remote()
            try:
                async with asyncio.timeout(HEALTH_SECONDS):
                    return list(await response)
            except Exception:
                response.cancel()
                return [name]

        answers = await asyncio.gather(*map(ask, self._handles))
        return sorted({name for answer in answers for name in answer})

    async def __del__(self) -> None:
        await self._resources.aclose()


class ServiceReplica(BaseReplica):
    async def __init__(self, name: str, config: Config, handles: Handles) -> None:  # type: ignore[misc]
        links = self._set_up(config, handles)
        onward = {called: handing_over(called, link) for called, link in links.items()}
        opening = open_one(name, config, links, onward)
        self._service = await self._resources.enter_async_context(opening)
        self._request = TypeAdapter(BLUEPRINTS[name].request)
        self._sender = Sender(
            ray.util.get_node_ip_address(),  # type: ignore[no-untyped-call]
            self._service,
            # Serve's router sees all callers' uploads, and so spreads them best.
            None if name == "library" else fixed_replicas(name, config),
            lambda: max((link.lag for link in links.values()), default=0),
        )
        self._resources.callback(self._sender.close)

    async def __call__(self, request: object, caller: Caller | None = None) -> Stream:
        """The plain streaming handle. It takes the service's request, or a dict of its fields."""
        try:
            checked = self._request.validate_python(request)
        except ValidationError as error:
            yield Failed("invalid-request", describe(error))
            return
        async with aclosing(self._service(checked, caller or Caller())) as events:
            async for event in events:
                yield event

    async def carry(self, link: str, number: int, start: Start) -> AsyncGenerator[object, None]:
        return self._sender.carry(link, number, start)


class LibraryReplica(ServiceReplica):
    """Reads and embeds in threads, at a lower priority than live streams."""

    async def __init__(self, name: str, config: Config, handles: Handles) -> None:  # type: ignore[misc]
        self._background = Background()
        await super().__init__(name, config, handles)
        await asyncio.to_thread(bucket.check_writable, config.data)

    async def check_health(self) -> None:
        """Serve calls this every few seconds, which catches the threads that pools add."""
        self._background.lower()


def _allow_many_sockets() -> None:
    """The usual limit of 1,024 open files would cap the streams."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
