"""A provider's errors as Headwater's."""

from contextlib import suppress
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.events import ErrorCode


class ProviderError(HeadwaterError):
    """`retry_after` is the seconds that the provider asked us to wait, if it said."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message, retryable)
        self.retry_after = retry_after


def refusal(status: int, body: bytes, wait: str = "") -> ProviderError:
    """For a reply whose status is not 200."""
    detail: Any = body.decode(errors="replace")
    with suppress(ValueError):
        detail = msgspec.json.decode(body)
    message = f"status {status}: {explain(detail)}"
    if status == 429:
        return ProviderError(
            "rate-limited", message, True, float(wait) if wait.isdecimal() else None
        )
    if status in (400, 413, 422):
        return ProviderError("invalid-request", message)
    return ProviderError("provider", message, retryable=status >= 500 or status == 408)


def explain(error: Any) -> str:
    """The words of an error, however the vendor nests them."""
    if isinstance(error, list) and error:
        return explain(error[0])
    if isinstance(error, dict):
        for key in ("error", "message", "detail"):
            if error.get(key):
                return explain(error[key])
    return " ".join(str(error).split()) or "no reason given"
