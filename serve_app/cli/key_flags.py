"""The flags of `headwater keys`."""

from argparse import ArgumentParser


def add_key_flags(command: ArgumentParser) -> None:
    command.usage = "%(prog)s [options] (create [NAME] | list | revoke ID_OR_NAME)"
    command.epilog = (
        "Beside a server that you started, or before you start one, this needs no token. For any"
        " other server, set HEADWATER_TOKEN to its token or to an admin key."
    )
    add = command.add_argument
    add("action", choices=["create", "list", "revoke"])
    add("which", nargs="?", metavar="NAME", help="a name for the new key, or the key to revoke")
    add("--name", help="the same as NAME")
    add("-w", "--workspace", metavar="NAME", help="the key's workspace (default)")
    add("--role", choices=["ask", "write", "admin"], help="what the new key may do (ask)")
    add("--requests-per-minute", type=int, metavar="N", help="in place of the config's limit")
    add("--tokens-per-minute", type=int, metavar="N", help="in place of the config's limit")
    add("--open-streams", type=int, metavar="N", help="in place of the config's limit")
    add("--json", action="store_true", help="print each key as a line of JSON")
    add("-u", "--url", help="the server (HEADWATER_URL, or http://127.0.0.1:8088)")
    add("--data", metavar="DIR_OR_URI", help="use the keys kept there, and ask no server")
    add("--config", metavar="FILE", help="the same, for the `data` that this file names")
