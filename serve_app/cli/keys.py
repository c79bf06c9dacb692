"""`headwater keys`."""

import json
import os
from argparse import Namespace
from typing import Any

from serve_app.access.keys import NewKey, id_in
from serve_app.cli.key_places import KeyPlace, place_for
from serve_app.cli.terminal import InputError, Terminal
from serve_app.quota.settings import KeyLimits

_LIMITS = {
    "requests_per_minute": "REQUESTS/MIN",
    "tokens_per_minute": "TOKENS/MIN",
    "open_streams": "STREAMS",
}


def keys(args: Namespace, terminal: Terminal) -> int:
    if args.which and args.name:
        raise InputError("give either NAME or --name")
    args.name = args.which or args.name
    if args.workspace is None:
        args.workspace = os.environ.get("HEADWATER_WORKSPACE") or None
    if args.action != "create" and any(getattr(args, flag) for flag in ("role", *_LIMITS)):
        raise InputError("a role and limits are for `headwater keys create`")
    act = {"create": _create, "list": _list, "revoke": _revoke}[args.action]
    act(args, place_for(args, terminal), terminal)
    return 0


def _create(args: Namespace, place: KeyPlace, terminal: Terminal) -> None:
    limits = {name: getattr(args, name) for name in KeyLimits.model_fields}
    given = {"name": args.name, "workspace": args.workspace, "role": args.role, "limits": limits}
    key = place.create(NewKey.checked({k: v for k, v in given.items() if v is not None}))
    terminal.answer(f"{json.dumps(key) if args.json else key['key']}\n")
    terminal.note(
        f"Made the key {key['id']}, with the role {key['role']} in the workspace"
        f" {key['workspace']}, {place}. It is shown only now."
    )
    if maker := key["made_by"]:
        terminal.note(f"It shares the limits of the key {maker}, and is revoked when that is.")
    terminal.note("A server that has keys refuses requests without one. Set it as HEADWATER_TOKEN.")


def _list(args: Namespace, place: KeyPlace, terminal: Terminal) -> None:
    if args.name:
        raise InputError("`headwater keys list` takes no name")
    found = place.listed(args.workspace)
    if args.json:
        terminal.answer("".join(f"{json.dumps(key)}\n" for key in found))
    elif found:
        headings = ("ID", "NAME", "WORKSPACE", "ROLE", *_LIMITS.values(), "CREATED", "BY", "STATE")
        terminal.table(headings, list(map(_row, found)))
    else:
        terminal.note(f"There are no keys {place}.")


def _row(key: dict[str, Any]) -> list[object]:
    return [
        *(key[field] for field in ("id", "name", "workspace", "role")),
        *(key["limits"][name] for name in _LIMITS),
        key["created"],
        key["made_by"],
        "revoked" if key["revoked"] else "active",
    ]


def _revoke(args: Namespace, place: KeyPlace, terminal: Terminal) -> None:
    if not args.name:
        raise InputError("name the key: headwater keys revoke ID")
    key = place.revoke(id_in(args.name) or args.name, args.workspace)
    if args.json:
        terminal.answer(f"{json.dumps(key)}\n")
    terminal.note(f"Revoked the key {key['id']} {place}.")
    if also := key["also_revoked"]:
        terminal.note(f"That also revoked the keys made with it: {', '.join(also)}.")
