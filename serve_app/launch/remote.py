"""`headwater up --address`: deploys to a running cluster, by a child process that imports Ray."""

import json
import os
import socket
import subprocess
import sys
import tempfile

from serve_app.addresses import WILDCARDS, is_loopback
from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.launch.cluster import NODE_ENVIRONMENT

CONNECT_SECONDS = 10


def deploy(config: Config, address: str) -> list[str]:
    """Returns the hosts at which a gateway listens."""
    if address != "auto":
        _check_reachable(address)
    print(f"Deploying Headwater with {config.model} ...", file=sys.stderr)
    with tempfile.TemporaryFile() as reports:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "deployments.remote", address, str(reports.fileno())],
            input=config.model_dump_json().encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[reports.fileno()],
            env=NODE_ENVIRONMENT | os.environ,
        )
        reports.seek(0)
        said = child.stdout.decode(errors="replace").strip().splitlines() or ["Ray stopped"]
        report = json.loads(reports.read() or json.dumps({"error": said[-1]}))
    if "error" in report:
        raise SetupError(f"cannot deploy to {address}: {report['error']}")
    if report["lacking"]:
        settings = " ".join(f"{name}={NODE_ENVIRONMENT[name]}" for name in report["lacking"])
        print(f"Ray's nodes should be started with {settings}", file=sys.stderr)
    if is_loopback(config.host):
        print("Only its own node can reach a gateway; --host 0.0.0.0 opens it", file=sys.stderr)
    return report["gateways"] if config.host in WILDCARDS else [config.host]


def _check_reachable(address: str) -> None:
    """Ray would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in host or not (host and port.isdecimal() and int(port) < 2**16):
        raise SetupError("--address takes the head's HOST:PORT, such as 10.0.0.5:6379, or auto")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot reach Ray at {address}: {error}") from None
