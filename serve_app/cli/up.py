"""`headwater up`."""

from argparse import Namespace

from serve_app import launch
from serve_app.cli.terminal import Terminal


def up(args: Namespace, terminal: Terminal) -> int:
    return launch.up(
        args.config,
        demo=args.demo,
        address=args.address,
        host=args.host,
        port=args.port,
        data=args.data,
        model=args.model,
        pulsar=args.pulsar,
    )
