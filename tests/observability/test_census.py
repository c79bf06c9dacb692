"""The census of a Serve application, with stand-ins for Ray's actors."""

import asyncio
from types import SimpleNamespace

import pytest

from deployments import census
from serve_app.errors import HeadwaterError
from serve_app.observability.census import status

STATES = {"well": "RUNNING", "draining": "STOPPING", "stuck": "RUNNING", "gone": "RUNNING"}
REPLICAS = [{"replica_id": name, "actor_name": name, "state": s} for name, s in STATES.items()]
LLM = {"name": "llm", "status": "HEALTHY", "replicas": REPLICAS}


@pytest.fixture
def stuck(monkeypatch):
    """The names of the actors that do not answer."""
    stuck = {"stuck"}

    def get_actor(name, namespace):
        async def remote(function=None):
            if name in stuck:
                await asyncio.Event().wait()
            details = {"applications": {"app": {"deployments": {"llm": LLM}}}}
            return function(None) if function else details

        if name == "gone":
            raise ValueError("no such actor")
        method = SimpleNamespace(remote=remote)
        return SimpleNamespace(get_serve_instance_details=method, __ray_call__=method)

    monkeypatch.setattr(census, "ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(census.ray, "get_actor", get_actor)
    monkeypatch.setattr(
        census.serve, "get_replica_context", lambda: SimpleNamespace(app_name="app")
    )
    return stuck


def answered(deployments):
    [llm] = status(deployments)["services"]
    return llm["state"], [r["id"] for r in llm["replicas"] if r["open_streams"] is not None]


async def test_neither_a_silent_replica_nor_a_silent_controller_hides_the_rest(stuck):
    take = census.ServeCensus()
    assert answered(await take()) == ("healthy", ["well", "draining"])
    stuck.add(census.SERVE_CONTROLLER_NAME)
    assert answered(await take()) == ("unknown", ["well", "draining"])
    with pytest.raises(HeadwaterError, match="controller does not answer"):
        await census.ServeCensus()()
