"""The child of `headwater up`: a private Ray on this machine, with the application on it.

It reads the config from standard input and reports on the descriptor that it is given. When
standard input closes, as it does however the parent dies, it ends every process of its session.
"""

import io
import json
import os
import shutil
import sys
import threading
from contextlib import redirect_stderr

import psutil
import ray

from deployments import forking, private_ray
from deployments.running import deploy, last_line
from serve_app.config import Config
from serve_app.launch.processes import end_session
from serve_app.wiring import BLUEPRINTS

_VITAL = ("raylet", "gcs_server")


def _modules_of_replicas(config: Config) -> list[str]:
    modules = [blueprint.module for blueprint in BLUEPRINTS.values()]
    if config.embedding.provider == "local":
        modules.append("serve_app.knowledge.local_embedder")
    return modules


def _wait_for_ray_to_die() -> None:
    vital = [child for child in psutil.Process().children() if child.name() in _VITAL]
    while not psutil.wait_procs(vital, timeout=1)[0]:
        pass


def main(folder: str, report_to: str) -> None:
    leaving = threading.Lock()

    def leave_with_parent() -> None:
        sys.stdin.read()
        leaving.acquire()
        end_session(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    config = Config.model_validate_json(sys.stdin.readline())
    worker_path = None
    if sys.platform == "linux":  # the libraries of macOS do not bear a fork
        forking.start_forker(f"{folder}/forker", _modules_of_replicas(config), int(report_to))
        worker_path = forking.__file__
    threading.Thread(target=leave_with_parent).start()
    try:
        # Ray repeats its workers' start-up notes here. They stay in its logs.
        with redirect_stderr(io.StringIO()):
            private_ray.start(f"{folder}/ray", worker_path)
            deploy(config)
        report = {"ray_address": ray.get_runtime_context().gcs_address}
    except Exception as error:
        report = {"error": last_line(error)}
    os.write(int(report_to), json.dumps(report).encode() + b"\n")
    _wait_for_ray_to_die()
    leaving.acquire()  # if it was the clean-up that ended Ray, let that finish
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
