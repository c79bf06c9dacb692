"""Runs a stock TrustGraph command in its own environment, with settings that it has no flag for.

Usage: stock.py THREADS COMMAND [FLAG...]
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any


def size_thread_pool(threads: int) -> None:
    """1.7 parks a thread for each idle worker, and stalls once the pool (cores + 4) is full."""

    class Policy(asyncio.DefaultEventLoopPolicy):
        def new_event_loop(self) -> asyncio.AbstractEventLoop:
            loop = super().new_event_loop()
            loop.set_default_executor(ThreadPoolExecutor(threads))
            return loop

    asyncio.set_event_loop_policy(Policy())


def confine_gateway() -> None:
    """Listen on loopback alone, only once the flow is known, and ship no logs to Loki."""
    from aiohttp import web

    async def app_with_flow(api: Any) -> web.Application:
        app: web.Application = await api.app_factory()
        while not api.dispatcher_manager.flows:  # noqa: ASYNC110, as it offers no event
            await asyncio.sleep(0.05)
        return app

    service: Any = import_module("trustgraph.gateway.service")
    setup_logging = service.setup_logging
    service.setup_logging = lambda args: setup_logging(args | {"loki_enabled": False})
    service.Api.run = lambda api: web.run_app(app_with_flow(api), host="127.0.0.1", port=api.port)


if __name__ == "__main__":
    size_thread_pool(int(sys.argv[1]))
    del sys.argv[:2]
    if sys.argv[0] == "api-gateway":
        confine_gateway()
    entry_points(group="console_scripts")[sys.argv[0]].load()()
