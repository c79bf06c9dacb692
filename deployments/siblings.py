"""Carries news of the keys' spending from a gateway straight to the actors of the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError

from serve_app.quota.exchange import Exchange, News, PeerGoneError
from serve_app.quota.meter import Meter

# Module state, since news arrives at the actor and not at the deployment's object.
_listeners: list[tuple[asyncio.AbstractEventLoop, Exchange]] = []
_actors: dict[str, Any] = {}


@asynccontextmanager
async def sharing_limits(meter: Meter) -> AsyncIterator[list[str]]:
    """Gives this deployment's other replicas, be they starting, serving or draining."""
    own = ray.get_runtime_context().get_actor_name() or ""
    async with aclosing(Exchange(own, meter.accounts, _send)) as exchange:
        _listeners.append((asyncio.get_running_loop(), exchange))
        try:
            siblings = await asyncio.to_thread(_siblings_of, own)
            for name in siblings:
                exchange.meet(name)
            yield siblings
        finally:
            _listeners.clear()


def _siblings_of(own: str) -> list[str]:
    family = own.rpartition("#")[0] + "#"
    actors: Any = ray.util.list_named_actors(all_namespaces=True)
    return [name for actor in actors if (name := actor["name"]) != own and name.startswith(family)]


async def _send(name: str, news: News) -> bool:
    try:
        if name not in _actors:
            _actors[name] = await asyncio.to_thread(ray.get_actor, name, "serve")
        return bool(await _actors[name].__ray_call__.remote(_deliver, news))
    except (ActorDiedError, ValueError):
        _actors.pop(name, None)
        raise PeerGoneError from None
    except RayError:
        return False


def _deliver(actor: object, news: News) -> bool:
    """Runs in the other gateway's actor, which may not be ready yet."""
    for loop, exchange in _listeners:
        loop.call_soon_threadsafe(exchange.receive, news)
    return bool(_listeners)
