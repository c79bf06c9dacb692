"""`headwater completion`."""

import re
from argparse import Namespace

import shtab

from serve_app.cli.arguments import build
from serve_app.cli.terminal import Terminal

_PATHS = {"FILE": shtab.FILE, "PATH": shtab.FILE, "DIR_OR_URI": shtab.DIRECTORY}
# Where an argument has no action at all, zsh shows a matching flag but does not insert it.
_FREE_TEXT = {"zsh": "()"}
# shtab writes a list of arguments so that zsh completes only the first.
_ZSH_LIST = re.compile(r'^( *")\(\*\)::?', re.MULTILINE)


def completion(args: Namespace, terminal: Terminal) -> int:
    parser, commands = build()
    # Marked here, so that no other command pays for importing shtab.
    for command in commands.values():
        for argument in command._actions:
            if argument.metavar in _PATHS:
                vars(argument)["complete"] = _PATHS[argument.metavar]
            elif not (argument.option_strings or argument.choices):
                vars(argument)["complete"] = _FREE_TEXT
    terminal.answer(_ZSH_LIST.sub(r"\1*:", shtab.complete(parser, args.shell)))
    return 0
