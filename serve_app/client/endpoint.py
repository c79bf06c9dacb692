"""Where the server is, and how to be let in."""

import os
import re
from urllib.parse import urlsplit

from serve_app.addresses import WILDCARDS, is_loopback
from serve_app.client.failures import Unreachable
from serve_app.errors import HeadwaterError

DEFAULT_URL = "http://127.0.0.1:8088"
CONNECT_TIMEOUT = 10
_VISIBLE_ASCII = re.compile(r"[!-~]*")


class Endpoint:
    def __init__(self, url: str | None, token: str | None) -> None:
        self.url = (url or os.environ.get("HEADWATER_URL") or DEFAULT_URL).strip().rstrip("/")
        host = _host_of(self.url)
        self.is_local = is_loopback(host) or host in WILDCARDS
        token = (os.environ.get("HEADWATER_TOKEN", "") if token is None else token).strip()
        if not _VISIBLE_ASCII.fullmatch(token):
            raise HeadwaterError("invalid-request", "the token must be ASCII, with no spaces")
        self.headers = {"User-Agent": "headwater"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def unreachable(self, cause: object) -> Unreachable:
        if isinstance(cause, ConnectionRefusedError) and self.is_local:
            message = f"no server at {self.url}; start one with `headwater up`"
        else:
            message = f"cannot reach {self.url}: {getattr(cause, 'strerror', None) or cause}"
        return Unreachable("unavailable", message, retryable=True)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.hostname.encode("idna")
            and parts.port != 0
            and _VISIBLE_ASCII.fullmatch(url)
            and not set("@?#") & set(url)
        ):
            return parts.hostname
    except ValueError:
        pass
    # The URL is not repeated, since it may hold a password.
    raise HeadwaterError(
        "invalid-request", f"the URL must be http[s]://HOST[:PORT][/PATH], such as {DEFAULT_URL}"
    )
