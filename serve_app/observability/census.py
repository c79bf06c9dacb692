"""The replicas of an application, and what each has counted."""

import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from serve_app.observability.metrics import Snapshot, snapshot

GATEWAY = "gateway"


@dataclass(frozen=True)
class Replica:
    """`id` is new for each process. `counted` is None if it did not answer."""

    id: str
    state: str
    node: str | None
    pid: int | None
    counted: Snapshot | None

    def open_streams(self, service: str) -> int | None:
        if not self.counted:
            return None
        if service == GATEWAY:
            return self.counted.traffic.open
        return sum(t.open for (name, _), t in self.counted.tallies.items() if name == service)


@dataclass(frozen=True)
class Deployment:
    name: str
    state: str
    replicas: Sequence[Replica]


Census = Callable[[], Awaitable[Sequence[Deployment]]]


async def this_process() -> list[Deployment]:
    """Without Ray, one process is the only replica of everything."""
    counted = snapshot()
    replica = Replica(str(os.getpid()), "running", "localhost", os.getpid(), counted)
    names = dict.fromkeys([GATEWAY, *(service for service, _ in counted.tallies)])
    return [Deployment(name, "healthy", [replica]) for name in names]


def status(deployments: Sequence[Deployment]) -> dict[str, Any]:
    def described(service: str, replica: Replica) -> dict[str, Any]:
        return {
            "id": replica.id,
            "state": replica.state,
            "node": replica.node,
            "pid": replica.pid,
            "open_streams": replica.open_streams(service),
        }

    return {
        "services": [
            {
                "name": d.name,
                "state": d.state,
                "replicas": [described(d.name, r) for r in d.replicas],
            }
            for d in deployments
        ]
    }
