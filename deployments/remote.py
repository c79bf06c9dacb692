"""The child of `headwater up --address`: checks a running cluster's nodes, and deploys there.

It reads the config from standard input, and reports on the descriptor that it is given. The checks
and the build run on the nodes, since the keys are in their environment and not in this one.
"""

import json
import os
import sys
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError

from deployments.app import APP_NAME
from deployments.running import connect, deploy, last_line
from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.launch import preflight


def _on(node: dict[str, Any], function: Any, config: Config) -> Any:
    there = {"ray.io/node-id": node["NodeID"]}
    task = ray.remote(num_cpus=0, max_calls=1, max_retries=0, label_selector=there)(function)
    return task.remote(config)


def _check(nodes: list[dict[str, Any]], config: Config) -> list[str]:
    """The variables of Ray's that some node lacks, and can do without."""
    lacking: set[str] = set()
    checks = [(node, _on(node, preflight.check_node, config)) for node in nodes]
    for node, check in checks:
        try:
            lacking.update(ray.get(check))
        except RayError as error:
            cause = getattr(error, "cause", error)
            absent = isinstance(cause, ImportError) or "No module named 'serve_app'" in str(error)
            said = "Headwater is not installed in Ray's Python" if absent else last_line(cause)
            raise SetupError(f"on the node {node['NodeManagerAddress']}: {said}") from None
    return sorted(lacking)


def _deploy(config: Config) -> list[str]:
    """Returns the addresses of the gateways' nodes."""
    deploy(config)
    details = serve.context._get_global_client().get_serve_details()  # type: ignore[union-attr]
    replicas = details["applications"][APP_NAME]["deployments"]["gateway"]["replicas"]
    return sorted({each["node_ip"] for each in replicas if each["state"] == "RUNNING"})


def main(address: str, report_to: str) -> None:
    config = Config.model_validate_json(sys.stdin.readline())
    report: dict[str, Any]
    try:
        connect(address, log_to_driver=False)
        nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        lacking = _check(nodes, config)
        head = next(node for node in nodes if "node:__internal_head__" in node["Resources"])
        report = {"gateways": ray.get(_on(head, _deploy, config)), "lacking": lacking}
    except Exception as error:
        report = {"error": last_line(getattr(error, "cause", error))}
    os.write(int(report_to), json.dumps(report).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
