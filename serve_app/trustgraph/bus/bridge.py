"""Serves every configured topic pair for as long as the bridge is open."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial

from serve_app.config import Config
from serve_app.trustgraph.bus.answering import Answerer
from serve_app.trustgraph.bus.broker import keep_probing, open_channel, open_client
from serve_app.trustgraph.bus.ledger import InMemory, InStore, Ledger
from serve_app.trustgraph.bus.settings import Route
from serve_app.trustgraph.bus.station import Station
from serve_app.trustgraph.edge import Edge
from serve_app.wiring import Services

REMIND_SECONDS = 30

logger = logging.getLogger(__name__)


class Status:
    """Which topic pairs are served. An outage is logged by its cause, not for every pair."""

    def __init__(self, url: str, routes: list[Route]) -> None:
        self._url, self._waiting = url, set(routes)
        self._quiet_until: dict[str, float] = {}

    @property
    def serving(self) -> bool:
        return not self._waiting

    def report(self, route: Route, problem: str | None) -> None:
        if problem is None:
            self._waiting.discard(route)
            if self.serving and self._quiet_until:
                self._quiet_until.clear()
                logger.warning("Pulsar at %s: serving all topics again", self._url)
            return
        self._waiting.add(route)
        cause, now = problem.partition(":")[0], time.monotonic()
        if now >= self._quiet_until.get(cause, now):
            self._quiet_until[cause] = now + REMIND_SECONDS
            logger.warning("Pulsar at %s: %s (%s); trying again", self._url, problem, route.request)


@asynccontextmanager
async def open_bridge(config: Config, services: Services, grace: float) -> AsyncIterator[Status]:
    """Does not wait for the broker. On leaving, open requests have `grace` seconds to finish."""
    settings = config.pulsar
    assert settings
    settings.check_files()
    routes = settings.routes()
    status, slots = Status(settings.url, routes), asyncio.Semaphore(settings.max_requests)
    async with AsyncExitStack() as stack:
        edge = await stack.enter_async_context(aclosing(Edge(config, services)))
        await edge.warm()
        client = await stack.enter_async_context(open_client(settings))

        def keep(chore: Coroutine[None, None, None]) -> None:
            stack.callback(asyncio.create_task(chore).cancel)

        keep(keep_probing(client, routes[0].request))
        ledgers: dict[bool, Ledger] = {False: InMemory()}
        if any(route.redelivers for route in routes):
            ledgers[True] = stored = await asyncio.to_thread(InStore, config.data)
            keep(stored.keep_tidy())
        stations = [
            Station(
                route,
                partial(open_channel, client, route, settings),
                Answerer(route, edge, ledgers[route.redelivers]),
                slots,
                status.report,
            )
            for route in routes
        ]
        stack.push_async_callback(_drain, stations, grace)
        yield status


async def _drain(stations: list[Station], grace: float) -> None:
    for station in stations:
        station.stop()
    tasks = [station.task for station in stations]
    try:
        await asyncio.wait(tasks, timeout=grace)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
