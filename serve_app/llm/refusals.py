"""A provider's errors as Headwater's: whose fault each is, and whether to try again."""

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from serve_app.errors import HeadwaterError

# These arrive as 429 or as 400, though neither waiting nor another request would help.
_SPENT = re.compile(
    r"insufficient_quota|credit.balance|spend_limit|billing_(error|hard_limit)|API usage limits"
)
_LONG_QUOTA = re.compile(
    r"per ?(day|month)|/ month|(daily|weekly|monthly) \w* ?(limit|quota)", re.I
)
_BAD_SETUP = re.compile(
    r"API_KEY_INVALID|API key (not valid|expired)|valid API key|FAILED_PRECONDITION|invalid_model"
    r"|model_not_found|unknown_model|model identifier is invalid|on-demand throughput"
    r"|Missing (or invalid )?Authorization",
    re.I,
)
# An error inside a 200 may have no status but its name. TGI's have only their words.
_STATUS_OF = {
    429: re.compile(r"rate_limit|throttling|resource_exhausted|too_many_requests", re.I),
    401: re.compile(r"authentication|permission|invalid_api_key|accessdenied|not_found", re.I),
    400: re.compile(
        r"invalid_(request|argument)|badrequest|validation ?(exception|error)|context_length"
        r"|content_filter|exceeds the context length",
        re.I,
    ),
}


class ProviderError(HeadwaterError):
    """`retry_after` is the seconds that the provider asked us to wait, or 0 to try at once."""

    def without(self, secrets: Iterable[str]) -> "ProviderError":
        message = self.message
        for secret in secrets:
            message = message.replace(secret, "[key]")
        return ProviderError(self.code, message, self.retryable, self.retry_after)


def refusal(status: int, body: bytes, headers: Mapping[str, str] | None = None) -> ProviderError:
    """For a reply whose status is not 200."""
    detail: Any = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        detail = json.loads(detail)
    return _classify(status, detail, f"status {status}: {explain(detail)}", headers or {})


def failure(detail: Any) -> ProviderError:
    """For an error that arrives inside a reply whose status was 200."""
    fields, words = detail if isinstance(detail, dict) else {}, explain(detail)
    numbers = (str(fields.get(key)) for key in ("code", "status", "status_code"))
    stated = next((int(n) for n in numbers if re.fullmatch(r"[45]\d\d", n)), None)
    names = " ".join([*(str(fields.get(key)) for key in ("type", "code", "status")), words])
    implied = next((status for status, name in _STATUS_OF.items() if name.search(names)), 500)
    return _classify(stated or implied, detail, words, {})


def _classify(status: int, detail: Any, message: str, headers: Mapping[str, str]) -> ProviderError:
    said = str(detail)
    if _SPENT.search(said) or (status == 429 and _LONG_QUOTA.search(said)):
        return ProviderError("provider", f"its quota is spent: {message}")
    if status == 429:
        return ProviderError("rate-limited", message, True, _wait(headers, said))
    if status in (400, 413, 422) and not _BAD_SETUP.search(said):
        return ProviderError("invalid-request", message)
    if status in (408, 409, 424) or (status >= 500 and status not in (501, 505)):
        return ProviderError("provider", message, True, _wait(headers, said))
    return ProviderError("provider", message)


def _wait(headers: Mapping[str, str], said: str) -> float | None:
    in_body = re.search(r"'retryDelay': '([\d.]+)s'", said)  # Google's way
    readers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(in_body[1] if in_body else ""),
    )
    for read in readers:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := read()):
                return seconds if seconds > 0 else None  # which leaves the usual backoff
    return None


def explain(error: Any) -> str:
    """The words of an error, however the vendor nests them."""
    place = ""
    while error and isinstance(error, list | dict):
        if isinstance(error, list):
            error = error[0]
            continue
        if isinstance(error.get("loc"), list):
            place = ".".join(map(str, error["loc"])) + ": "
        keys = [key for key in ("error", "message", "Message", "detail", "msg") if error.get(key)]
        if not keys:
            break
        error = error[keys[0]]
    words = " ".join(f"{place}{error or ''}".split())
    return words.encode(errors="replace").decode() or "no reason given"
