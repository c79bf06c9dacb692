"""`headwater status`."""

from argparse import Namespace

from serve_app.cli.terminal import Terminal
from serve_app.client import Client

_HEADINGS = ("SERVICE", "HEALTH", "REPLICA", "STATE", "NODE", "STREAMS")
_NO_REPLICA = dict.fromkeys(("id", "state", "node", "open_streams"))


def status(args: Namespace, terminal: Terminal) -> int:
    services = Client(args.url).status()
    rows = [
        (each["name"], each["state"], *(replica[field] for field in _NO_REPLICA))
        for each in services
        for replica in each["replicas"] or [_NO_REPLICA]
    ]
    terminal.table(_HEADINGS, rows)
    return int(any(each["state"] in ("unhealthy", "deploy_failed", "unknown") for each in services))
