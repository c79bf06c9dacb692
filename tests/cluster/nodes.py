"""A real Ray cluster of several nodes on this machine, in a process of its own.

Ray reads its settings when it is imported, so the test drives it from outside: a line of JSON
for each command, and one for each reply.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from unittest.mock import patch

import psutil

from serve_app.launch.cluster import RAY_ENVIRONMENT
from serve_app.launch.processes import end_session

QUICK_METRICS = {
    f"RAY_SERVE_{source}_AUTOSCALING_METRIC_PUSH_INTERVAL_S": "2"
    for source in ("REPLICA", "HANDLE")
}


class Nodes:
    def __init__(self, log, variables):
        self.folder = tempfile.mkdtemp(prefix="headwater-", dir="/tmp")
        self.log = log
        replies, reply_to = os.pipe()
        private = {"RAY_AUTH_TOKEN": os.urandom(32).hex(), "RAY_TMPDIR": self.folder}
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.cluster.nodes", str(reply_to)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
                pass_fds=[reply_to],
                env=os.environ | RAY_ENVIRONMENT | QUICK_METRICS | private | variables,
                start_new_session=True,
            )
        os.close(reply_to)
        self.replies = os.fdopen(replies)

    def do(self, command, *arguments):
        self.process.stdin.write(json.dumps([command, *arguments]).encode() + b"\n")
        line = self.replies.readline()
        assert line, self.log.read_text()
        reply = json.loads(line)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["value"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        end_session(self.process.pid)
        self.process.wait()
        self.replies.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def processes_of(raylet):
    with suppress(psutil.NoSuchProcess):
        return [psutil.Process(raylet), *psutil.Process(raylet).children(recursive=True)]
    return []


class _Driver:
    def __init__(self):
        from ray.cluster_utils import Cluster

        self.cluster, self.names = Cluster(), {}

    def add_node(self, name):
        """Gives the process id of its raylet."""
        import ray
        from ray import serve

        is_head = not self.names
        head = {"include_dashboard": False} if is_head else {}
        # That process would ask cloud metadata addresses where it runs.
        with patch("ray._private.node.Node.start_api_server"):
            node = self.cluster.add_node(num_cpus=2, num_gpus=0, labels={"name": name}, **head)
        self.names[node.node_id] = name
        if is_head:
            ray.init(self.cluster.address)
            serve.start(proxy_location="Disabled")
        return node.all_processes["raylet"][0].process.pid

    def deploy(self, settings):
        from ray import serve

        from deployments.app import APP_NAME, build

        target = serve.RunTarget(build(settings), name=APP_NAME)
        serve.run_many(
            [target],
            wait_for_ingress_deployment_creation=False,
            wait_for_applications_running=False,
        )

    def replicas(self):
        from ray.serve.context import _get_global_client

        application = _get_global_client().get_serve_details()["applications"]["headwater"]
        assert application["status"] != "DEPLOY_FAILED", application
        return [
            {"service": name, "node": self.names.get(each.get("node_id"))}
            | {key: each.get(key) for key in ("state", "pid")}
            for name, deployment in application["deployments"].items()
            for each in deployment["replicas"]
        ]


def _main(reply_to):
    driver = _Driver()
    try:
        for line in sys.stdin:
            command, *arguments = json.loads(line)
            try:
                reply = {"value": getattr(driver, command)(*arguments)}
            except Exception as error:
                traceback.print_exc()
                reply = {"error": repr(error)}
            os.write(int(reply_to), json.dumps(reply).encode() + b"\n")
    finally:
        end_session(os.getpid())


if __name__ == "__main__":
    _main(*sys.argv[1:])
