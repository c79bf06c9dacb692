"""`headwater usage`."""

import json
from argparse import Namespace

from serve_app.cli.answers import client_of
from serve_app.cli.terminal import Terminal

_COLUMNS = {
    "workspace": "WORKSPACE",
    "key": "KEY",
    "name": "NAME",
    "model": "MODEL",
    "requests": "REQUESTS",
    "cancelled": "CANCELLED",
    "in_tokens": "TOKENS IN",
    "out_tokens": "TOKENS OUT",
    "estimated_tokens": "ESTIMATED",
}


def usage(args: Namespace, terminal: Terminal) -> int:
    rows = client_of(args).call_json("GET", "usage", month=args.month)["usage"]
    if args.json:
        for row in rows:
            terminal.answer(json.dumps(row) + "\n")
    elif rows:
        terminal.table(tuple(_COLUMNS.values()), [[row[c] for c in _COLUMNS] for row in rows])
    else:
        terminal.note("No model has been used.")
    return 0
