"""Where `headwater keys` finds the keys: in the data itself if it can, or else through a server."""

import os
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from serve_app.access import local_servers
from serve_app.access.keyring import POLL_SECONDS
from serve_app.access.keys import KeyStore, NewKey
from serve_app.cli.terminal import InputError, Terminal
from serve_app.client import Client
from serve_app.client.endpoint import Endpoint
from serve_app.client.failures import Unreachable
from serve_app.config import load_config
from serve_app.errors import HeadwaterError

Shown = dict[str, Any]


class InData:
    """For whoever can write the server's files, and so needs no token."""

    def __init__(self, data: str) -> None:
        self._store, self._data = KeyStore(data), data

    def __str__(self) -> str:
        return f"in {_without_password(self._data)}"

    def create(self, new: NewKey) -> Shown:
        with self._using():
            is_first = not self._store.read()
            key = self._store.create(new)
        if is_first:
            _let_gateways_notice()
        return key

    def listed(self, workspace: str | None) -> list[Shown]:
        with self._using():
            return self._store.listed(workspace)

    def revoke(self, which: str, workspace: str | None) -> Shown:
        with self._using():
            key = self._store.revoke(which, workspace)
        _let_gateways_notice()
        return key

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or _without_password(str(error))
            raise InputError(f"cannot use the keys {self}: {cause}") from None


class OnServer:
    def __init__(self, url: str) -> None:
        self._url, self._client = url, Client(url)

    def __str__(self) -> str:
        return f"on {self._url}"

    def create(self, new: NewKey) -> Shown:
        return self._call("POST", new.model_dump(exclude_none=True))

    def listed(self, workspace: str | None) -> list[Shown]:
        return list(self._call("GET", workspace=workspace)["keys"])

    def revoke(self, which: str, workspace: str | None) -> Shown:
        return self._call("DELETE", id=which, workspace=workspace)

    def _call(self, method: str, body: object = None, **query: str | None) -> Shown:
        try:
            return dict(self._client.call_json(method, "keys", body, **query))
        except HeadwaterError as error:
            if error.code != "unauthorized":
                raise
            advice = "set HEADWATER_TOKEN to its token or an admin key, or give its --data"
            raise InputError(f"{self._url} refused: {advice}") from None


KeyPlace = InData | OnServer


def place_for(args: Namespace, terminal: Terminal) -> KeyPlace:
    servers = local_servers.running()
    if args.data is not None or args.config:
        if args.url:
            raise InputError("give either --url, or --data or --config")
        return _in_data(load_config(args.config, data=args.data).data, servers, terminal)
    endpoint = Endpoint(args.url, None)
    for server in servers:
        if endpoint.is_local and server.port == urlsplit(endpoint.url).port:
            return InData(server.data)
    if args.url or os.environ.get("HEADWATER_URL"):
        return OnServer(endpoint.url)
    if os.environ.get("HEADWATER_DATA") or os.environ.get("HEADWATER_CONFIG"):
        return _in_data(load_config().data, servers, terminal)
    if _answers(endpoint.url):
        return OnServer(endpoint.url)
    data = load_config().data
    if servers and not any(_same_place(server.data, data) for server in servers):
        other = f"http://127.0.0.1:{servers[0].port}"
        raise InputError(f"no server is at {endpoint.url}; for yours give -u {other}, or --data")
    return _in_data(data, servers, terminal)


def _in_data(data: str, servers: list[local_servers.LocalServer], terminal: Terminal) -> InData:
    if not any(_same_place(server.data, data) for server in servers):
        for server in servers:
            where = _without_password(server.data)
            terminal.note(f"The server on port {server.port} uses other keys, in {where}.")
    return InData(data)


def _let_gateways_notice() -> None:
    """So that the change is in force when the command ends."""
    time.sleep(1.5 * POLL_SECONDS)


def _same_place(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _answers(url: str) -> bool:
    try:
        Client(url).models()
    except HeadwaterError as error:
        return not isinstance(error, Unreachable)
    return True


def _without_password(uri: str) -> str:
    return re.sub(r"://[^/@]*@", "://", uri)
