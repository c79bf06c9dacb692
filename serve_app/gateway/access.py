"""Who may use the server: the token, and the checks that keep other sites' pages out."""

import hmac
import os
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from serve_app.addresses import is_loopback
from serve_app.config import Config
from serve_app.errors import HeadwaterError, SetupError

TOKEN_VARIABLE = "HEADWATER_TOKEN"


class Access:
    """Raises SetupError for a server that would be open to the network."""

    def __init__(self, config: Config) -> None:
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip().encode()
        self._exposed = not is_loopback(config.host)
        if self._exposed and not self._token:
            raise SetupError(f"listening on {config.host} needs a token: set {TOKEN_VARIABLE}")
        self._hosts = {_host_name(host) for host in config.allowed_hosts}
        self.origins = [origin.lower().rstrip("/") for origin in config.allowed_origins]

    def admits(self, token: object) -> bool:
        if not self._token:
            return True
        return isinstance(token, str) and hmac.compare_digest(token.encode(), self._token)

    def check_token(self, token: object) -> None:
        if not self.admits(token):
            raise HeadwaterError("unauthorized", f"a valid token is needed: set {TOKEN_VARIABLE}")

    def check_site(self, connection: HTTPConnection) -> None:
        host = connection.headers.get("host", "").lower()
        name = _host_name(host)
        # An exposed server has a token and many names, unless its config lists them.
        if not (is_loopback(name) or name in self._hosts or (self._exposed and not self._hosts)):
            raise HeadwaterError("forbidden", f"host {name!r} is not in allowed_hosts")
        origin = connection.headers.get("origin", "").lower()
        if origin and origin not in (f"http://{host}", f"https://{host}", *self.origins):
            raise HeadwaterError("forbidden", f"origin {origin!r} is not in allowed_origins")
        # Ray's own proxy may listen more widely than `host` says.
        if not self._token and not is_loopback((connection.scope.get("server") or ("",))[0]):
            raise HeadwaterError("forbidden", f"beyond loopback the server needs {TOKEN_VARIABLE}")


def bearer(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or host
    except ValueError:
        return host
