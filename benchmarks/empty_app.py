"""A Ray Serve application with one empty deployment.  Usage: empty_app.py PORT [--no-dashboard]"""

import signal
import sys
from unittest.mock import patch

import ray
from ray import serve


@serve.deployment
class Empty:
    def __call__(self, request: object) -> str:
        return ""


if __name__ == "__main__":
    if "--no-dashboard" in sys.argv:
        with patch("ray._private.node.Node.start_api_server"):  # as `headwater up` does
            ray.init("local", include_dashboard=False)
    else:
        ray.init("local")
    serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
    serve.run(Empty.bind())  # type: ignore[attr-defined]
    signal.pause()
