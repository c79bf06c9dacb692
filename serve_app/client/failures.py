"""The failures that a client sees for itself, with no word from the server."""

import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from serve_app.errors import HeadwaterError
from serve_app.events import ErrorCode

_CODES: dict[int, ErrorCode] = {
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    413: "too-large",
    429: "rate-limited",
    502: "unavailable",
    503: "unavailable",
    504: "timeout",
}


class Unreachable(HeadwaterError):
    """No connection could be made, so the server never saw the request."""


class Disconnected(HeadwaterError):
    """The connection was cut, so the server may have done some or all of the work."""


def cut_off() -> Disconnected:
    return Disconnected("unavailable", "the connection closed before the reply ended", True)


def timed_out(seconds: float | None) -> HeadwaterError:
    return HeadwaterError("timeout", f"the server was silent for {seconds} s", retryable=True)


def refusal(url: str, status: int, retry_after: float | None) -> HeadwaterError:
    """For a reply that carries no code, as from a proxy."""
    code = _CODES.get(status, "internal")
    message = f"{url} answered HTTP {status}, and not as a Headwater server does"
    retryable = code in ("rate-limited", "unavailable", "timeout")
    return HeadwaterError(code, message, retryable, retry_after)


def seconds_to_wait(retry_after: str | None) -> float | None:
    """Reads a Retry-After header, which holds seconds or a date."""
    text = (retry_after or "").strip()
    with suppress(ValueError, OverflowError):
        if text.isdecimal():
            return float(int(text))
        if date := parsedate_tz(text):
            return max(0.0, mktime_tz(date) - time.time())
    return None
