"""Who may use the server: the token, the keys, and the checks that keep other sites' pages out."""

import hmac
import os
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from serve_app.access.identity import OPERATOR, Identity
from serve_app.access.keyring import Keyring
from serve_app.access.keys import KeyStore, id_in
from serve_app.addresses import is_loopback
from serve_app.config import Config
from serve_app.errors import HeadwaterError, SetupError

TOKEN_VARIABLE = "HEADWATER_TOKEN"
_HOW = f"set {TOKEN_VARIABLE}, or make a key with `headwater keys create`"


class Access:
    """Raises SetupError for a server that should be closed, but has no token and no keys."""

    def __init__(self, config: Config) -> None:
        self._token = operator_token().encode()
        if _variable() and not (self._token or has_keys(config)):
            raise SetupError(
                f"{TOKEN_VARIABLE} holds an API key, but this server has no keys and would be"
                " open: unset it, set a token of your own, or give the --data that has the key"
            )
        self._exposed = not is_loopback(config.host)
        if self._exposed and not (self._token or has_keys(config)):
            raise SetupError(f"listening on {config.host} needs a token or a key: {_HOW}")
        self._hosts = {_host_name(host) for host in config.allowed_hosts}
        self.origins = [origin.lower().rstrip("/") for origin in config.allowed_origins]
        self.keyring = Keyring(config.data)

    async def identify(self, connection: HTTPConnection, token: object) -> Identity:
        """Raises HeadwaterError. It waits only if the keys have to be read first."""
        token = token if isinstance(token, str) else ""
        if self._token and hmac.compare_digest(token.encode(), self._token):
            return OPERATOR
        if identity := await self.keyring.find(token):
            return identity
        if self._token or self._exposed or self.keyring.ever_had_keys:
            message = f"a valid key or token is needed as a bearer; clients read {TOKEN_VARIABLE}"
            raise HeadwaterError("unauthorized", message)
        # Ray's own proxy may listen more widely than `host` says.
        if not is_loopback((connection.scope.get("server") or ("",))[0]):
            raise HeadwaterError("forbidden", f"beyond loopback the server is closed: {_HOW}")
        return OPERATOR

    def check_site(self, connection: HTTPConnection) -> None:
        host = connection.headers.get("host", "").lower()
        name = _host_name(host)
        # An exposed server needs a bearer and has many names, unless its config lists them.
        if not (is_loopback(name) or name in self._hosts or (self._exposed and not self._hosts)):
            raise HeadwaterError("forbidden", f"host {name!r} is not in allowed_hosts")
        origin = connection.headers.get("origin", "").lower()
        if origin and origin not in (f"http://{host}", f"https://{host}", *self.origins):
            raise HeadwaterError("forbidden", f"origin {origin!r} is not in allowed_origins")


def operator_token() -> str:
    """Clients read their key from the same variable, and a key must never become the operator."""
    return "" if id_in(token := _variable()) else token


def _variable() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def has_keys(config: Config) -> bool:
    try:
        return bool(KeyStore(config.data).read())
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read the keys: {error}") from None


def bearer(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or host
    except ValueError:
        return host
