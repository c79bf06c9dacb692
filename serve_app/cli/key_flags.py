"""The flags of `headwater keys`."""

from argparse import ArgumentParser


def add_key_flags(command: ArgumentParser) -> None:
    command.add_argument("action", choices=["create", "list", "revoke"])
