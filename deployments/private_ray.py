"""Starts a Ray for one application on one machine, without the parts that it has no use for.

Ray has no public switch for any of these, so they hold for the one version that we depend on.
"""

from functools import partial
from typing import Any
from unittest.mock import patch

from ray._private import ray_constants, services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import (  # type: ignore[attr-defined]
    DASHBOARD_AGENT_LISTEN_PORT_NAME,
    METRICS_AGENT_PORT_NAME,
    METRICS_EXPORT_PORT_NAME,
    persist_port,
)

from deployments.running import connect

_AGENT_PORTS = (DASHBOARD_AGENT_LISTEN_PORT_NAME, METRICS_AGENT_PORT_NAME, METRICS_EXPORT_PORT_NAME)
_NO_PORT = -1
_start_raylet = Node.start_raylet
_python_for = services._build_python_executable_command_memory_profileable


def start(folder: str, worker_path: str | None) -> None:
    """`worker_path` is a script that Ray runs in place of its own worker."""
    settings = partial(RayParams, no_monitor=True, worker_path=worker_path)  # no autoscaler
    with (
        # Even with the dashboard and usage reports off, this process of Ray's asks cloud metadata
        # addresses where it runs.
        patch.object(Node, "start_api_server"),
        patch.object(Node, "start_raylet", _start_raylet_without_dashboard_agent),
        patch("ray._private.parameter.RayParams", settings),
    ):
        connect("local", include_dashboard=False, object_store_memory=200 * 2**20, _temp_dir=folder)


def _start_raylet_without_dashboard_agent(node: Any, *args: Any) -> None:
    """The raylet waits to hear of the agent's ports, and lives only as long as the agent does."""
    for name in _AGENT_PORTS:
        persist_port(node.get_session_dir_path(), node.node_id, name, _NO_PORT)
    with (
        patch.object(services, _python_for.__name__, _command_for),
        patch("ray._private.utils.get_dashboard_dependency_error"),  # it imports the dashboard
    ):
        _start_raylet(node, *args)


def _command_for(component: str, *args: Any) -> list[str]:
    if component == ray_constants.PROCESS_TYPE_DASHBOARD_AGENT:
        return ["sh", "-c", "cat"]  # it waits for the raylet's pipe to close
    return list(_python_for(component, *args))
