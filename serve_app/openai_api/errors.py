"""Failures in OpenAI's format."""

from typing import Any

from starlette.responses import Response

from serve_app.errors import HeadwaterError
from serve_app.events import ErrorCode, Failed
from serve_app.gateway.responses import STATUS, reply_with

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Clients look for these by OpenAI's names.
_CODES = {"unauthorized": "invalid_api_key", "rate-limited": "rate_limit_exceeded"}


class FieldError(HeadwaterError):
    """A refusal that one field of the request is the cause of."""

    def __init__(self, param: str, cause: str, code: ErrorCode = "invalid-request") -> None:
        super().__init__(code, f"{param}: {cause}")
        self.param = param


def error_body(failed: Failed, param: str | None = None) -> dict[str, Any]:
    status = STATUS.get(failed.code, 500)
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    code = _CODES.get(failed.code, failed.code.replace("-", "_"))
    if (param, code) == ("model", "not_found"):
        code = "model_not_found"
    return {"error": {"message": failed.message, "type": kind, "param": param, "code": code}}


def refusal(failed: Failed, param: str | None = None) -> Response:
    status = STATUS.get(failed.code, 500)
    response = reply_with(error_body(failed, param), status, failed.retry_after)
    if status >= 500 and not failed.retryable:
        response.headers["x-should-retry"] = "false"  # else the SDKs try every 5xx three times
    return response
