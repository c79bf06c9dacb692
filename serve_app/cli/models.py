"""`headwater models`."""

import time
from argparse import Namespace

from serve_app.cli.answers import client_of
from serve_app.cli.terminal import Terminal
from serve_app.client import Client, Unreachable
from serve_app.errors import HeadwaterError
from serve_app.events import Started


def models(args: Namespace, terminal: Terminal) -> int:
    client, status = client_of(args), 0
    for model in client.models():
        terminal.status(f"Trying {model['name']}")
        try:
            outcome = f"first token in {_seconds_to_first_token(client, model['name']):.3f} s"
        except Unreachable:
            raise
        except HeadwaterError as error:
            outcome, status = f"failed: {error}", 1
        terminal.row(model["name"] + " (default)" * model["default"], model["id"], outcome)
    return status


def _seconds_to_first_token(client: Client, name: str) -> float:
    began = time.monotonic()
    for event in client.llm("Reply with the word OK.", model=name, fallback=False):
        if isinstance(event, Started):
            break  # which hangs up, so the rest costs nothing
    return time.monotonic() - began
