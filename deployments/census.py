"""Asks Serve's controller for the replicas, and each replica's actor for what it has counted.

A Serve call would reach any one replica, count as load, and never reach one that is draining.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve._private.constants import SERVE_CONTROLLER_NAME, SERVE_NAMESPACE

from serve_app.errors import HeadwaterError
from serve_app.observability.census import Deployment, Replica
from serve_app.observability.metrics import Snapshot, snapshot

ANSWER_SECONDS = 3
_NO_ANSWER = (RayError, TimeoutError, ValueError)

Details = Mapping[str, Any]


class ServeCensus:
    def __init__(self) -> None:
        self._app = serve.get_replica_context().app_name
        self._known: Mapping[str, Details] = {}
        self._actors: dict[str, Any] = {}

    async def __call__(self) -> list[Deployment]:
        current = await self._refresh()
        found = await asyncio.gather(*map(self._deployment, self._known.values()))
        return found if current else [replace(each, state="unknown") for each in found]

    async def _refresh(self) -> bool:
        """Replicas go on without the controller, so then the last list serves."""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                controller = await self._actor(SERVE_CONTROLLER_NAME)
                details = await controller.get_serve_instance_details.remote()
            self._known = details["applications"][self._app]["deployments"]
        except (*_NO_ANSWER, KeyError):
            if self._known:
                return False
            message = "Serve's controller does not answer"
            raise HeadwaterError("unavailable", message, retryable=True) from None
        names = {r.get("actor_name") for d in self._known.values() for r in d["replicas"]}
        for gone in self._actors.keys() - names - {SERVE_CONTROLLER_NAME}:
            del self._actors[gone]
        return True

    async def _deployment(self, details: Details) -> Deployment:
        replicas = await asyncio.gather(*map(self._replica, details["replicas"]))
        return Deployment(details["name"], details["status"].lower(), replicas)

    async def _replica(self, details: Details) -> Replica:
        state, name = details["state"].lower(), details.get("actor_name")
        counted = await self._counted(name) if name and state != "starting" else None
        node, pid = details.get("node_ip"), details.get("pid")
        return Replica(details["replica_id"], state, node, pid, counted)

    async def _counted(self, name: str) -> Snapshot | None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                actor = await self._actor(name)
                counted: Snapshot = await actor.__ray_call__.remote(_snapshot_in)
                return counted
        except _NO_ANSWER:
            return None

    async def _actor(self, name: str) -> Any:
        if name not in self._actors:
            self._actors[name] = await asyncio.to_thread(ray.get_actor, name, SERVE_NAMESPACE)
        return self._actors[name]


def _snapshot_in(actor: object) -> Snapshot:
    return snapshot()
