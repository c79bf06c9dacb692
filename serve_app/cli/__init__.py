"""The `headwater` command. It imports only what the chosen subcommand needs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_unwritten_output()
        return PIPE_CLOSED


def _run(argv: Sequence[str]) -> int:
    from serve_app.cli.arguments import parse

    args = parse(argv)

    from serve_app.cli.terminal import InputError, Terminal
    from serve_app.errors import HeadwaterError, SetupError

    module, function = args.handler.split(":")
    handler = getattr(import_module(f"{__name__}.{module}"), function)
    with Terminal() as terminal:
        try:
            return int(handler(args, terminal))
        except BrokenPipeError:
            raise
        except (HeadwaterError, SetupError, InputError) as error:
            terminal.failure(error)
        except OSError as error:
            terminal.failure(error)
            _drop_unwritten_output()
        return 1


def _drop_unwritten_output() -> None:
    """Or Python would try it again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
