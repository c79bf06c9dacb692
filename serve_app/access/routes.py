"""`/api/v1/keys`. An admin key manages its own workspace's keys, and the operator all."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.types import ASGIApp

from serve_app.access.identity import Identity, admitted
from serve_app.access.keyring import Keyring
from serve_app.access.keys import KeyStore, NewKey
from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.gateway.reading import read_body, read_json, read_query
from serve_app.gateway.responses import reply_with
from serve_app.gateway.routing import Endpoint
from serve_app.quota.settings import KeyLimits
from serve_app.trustgraph.requests import Fields, read_fields

PATH = "/api/v1/keys"
MAX_BODY_BYTES = 2**20
MAX_KEYS_MADE_BY_KEYS = 1000

T = TypeVar("T")
logger = logging.getLogger(__name__)


class KeyRoutes:
    def __init__(self, config: Config, keyring: Keyring) -> None:
        self._keyring = keyring
        self._store = KeyStore(config.data)

    def routes(self) -> list[Endpoint]:
        return [
            Endpoint("GET", PATH, self._list, "admin"),
            Endpoint("POST", PATH, self._create, "admin"),
            # The key that overloads the server is the one to revoke.
            Endpoint("DELETE", PATH, self._revoke, "admin", metered=False),
        ]

    async def _list(self, request: Request) -> ASGIApp:
        fields = read_query(request)
        keys = await _in_store(self._store.listed, _workspace_in(fields))
        return reply_with({"keys": keys})

    async def _create(self, request: Request) -> ASGIApp:
        fields = read_fields(read_json(await read_body(request, MAX_BODY_BYTES)))
        workspace = _workspace_in(fields) or _workspace_in(read_query(request))
        new = NewKey.checked(fields | {"workspace": workspace or "default"})
        key = await _in_store(self._make, new, admitted.get())
        await self._take_in()
        return reply_with(key)

    async def _revoke(self, request: Request) -> ASGIApp:
        fields = read_query(request)
        if not fields.get("id"):
            raise HeadwaterError("invalid-request", "name the key: ?id=ID")
        key = await _in_store(self._store.revoke, fields["id"], _workspace_in(fields))
        await self._take_in()
        return reply_with(key)

    def _make(self, new: NewKey, maker: Identity) -> dict[str, Any]:
        if not maker.key_id:
            return self._store.create(new)
        made = sum(bool(key["made_by"]) for key in self._store.listed(maker.workspace))
        if made >= MAX_KEYS_MADE_BY_KEYS:
            message = f"a workspace's admins may make {MAX_KEYS_MADE_BY_KEYS:,} keys in all"
            raise HeadwaterError("forbidden", message)
        # With limits of their own, however low, many keys would add up to more than their maker.
        if new.limits != KeyLimits():
            message = "a key that a key makes shares its limits; only the operator sets others"
            raise HeadwaterError("forbidden", message)
        sharing = new.model_copy(update={"limits": maker.limits})
        return self._store.create(sharing, maker.key_id, maker.allowance)

    async def _take_in(self) -> None:
        """The change is made, so a failure to read it back must not cost the caller the reply."""
        with suppress(HeadwaterError):
            await self._keyring.refresh()


def _workspace_in(fields: Fields) -> str | None:
    identity = admitted.get()
    identity.check_claims(fields.get("workspace"), fields.get("user"))
    return identity.workspace or fields.get("workspace") or None


async def _in_store(work: Callable[..., T], *arguments: object) -> T:
    try:
        return await asyncio.to_thread(work, *arguments)
    except OSError as error:
        logger.error("cannot use the keys' folder: %r", error)
        message = "the keys cannot be read or written; the server's log says why"
        raise HeadwaterError("unavailable", message, retryable=True) from None
