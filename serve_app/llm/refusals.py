"""A provider's errors as Headwater's."""

from contextlib import suppress
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError


def refusal(status: int, body: bytes) -> HeadwaterError:
    """For a reply whose status is not 200."""
    detail: Any = body.decode(errors="replace")
    with suppress(ValueError):
        detail = msgspec.json.decode(body)
    message = f"status {status}: {explain(detail)}"
    if status == 429:
        return HeadwaterError("rate-limited", message, retryable=True)
    if status in (400, 413, 422):
        return HeadwaterError("invalid-request", message)
    return HeadwaterError("provider", message, retryable=status >= 500 or status == 408)


def explain(error: Any) -> str:
    """The words of an error, however the vendor nests them."""
    if isinstance(error, list) and error:
        return explain(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                return explain(error[key])
    return " ".join(str(error).split()) or "no reason given"
