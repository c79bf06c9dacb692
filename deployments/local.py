"""The child of `headwater up`: a private Ray on this machine, with the application on it.

It reads the config from standard input and reports on the descriptor that it is given. When
standard input closes, as it does however the parent dies, it ends every process of its session.
"""

import io
import json
import logging
import os
import sys
import threading
from contextlib import redirect_stderr
from unittest.mock import patch

import ray
from ray import serve

from deployments.app import APP_NAME, application
from serve_app.config import Config
from serve_app.launch.processes import end_session


def deploy(config: Config, folder: str) -> str:
    # Even with the dashboard and usage reports off, this process of Ray's asks cloud metadata
    # addresses where it runs. Nothing here needs it.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=200 * 2**20,
            logging_level=logging.ERROR,
            _temp_dir=folder,
        )
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
    serve.run(application(config), name=APP_NAME)
    return str(ray.get_runtime_context().gcs_address)


def main(folder: str, report_to: str) -> None:
    def leave_with_parent() -> None:
        sys.stdin.read()
        end_session(os.getpid())

    config = Config.model_validate_json(sys.stdin.readline())
    watcher = threading.Thread(target=leave_with_parent)
    watcher.start()
    try:
        # Ray repeats its workers' start-up notes here. They stay in its logs.
        with redirect_stderr(io.StringIO()):
            report = {"ray_address": deploy(config, folder)}
    except Exception as error:
        report = {"error": str(error).strip().splitlines()[-1]}
    os.write(int(report_to), json.dumps(report).encode() + b"\n")
    watcher.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
