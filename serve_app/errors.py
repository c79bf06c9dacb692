"""The failures that Headwater expects. Their messages are one line, for users, with no secrets."""

from typing import TYPE_CHECKING, Self

from serve_app.events import ErrorCode, Failed

if TYPE_CHECKING:
    from pydantic import ValidationError


class HeadwaterError(Exception):
    """A `Failed` event as an exception."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message, retryable, retry_after)
        self.code: ErrorCode = code
        self.message = message
        self.retryable = retryable
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.message

    @classmethod
    def of(cls, failed: Failed) -> Self:
        return cls(failed.code, failed.message, failed.retryable, failed.retry_after)

    @property
    def event(self) -> Failed:
        return Failed(self.code, self.message, self.retryable, self.retry_after)


def failure_of(error: Exception, request_id: str | None = None) -> Failed:
    """What a caller is told. The text of an unexpected error goes to the log alone."""
    if isinstance(error, HeadwaterError):
        return error.event
    import logging  # clients import this module, and start quicker without it

    where = f"request {request_id}" if request_id else "the details"
    logging.getLogger(__name__).error("internal error; %s", where, exc_info=error)
    return Failed("internal", f"internal error; the log has {where}")


class SetupError(Exception):
    """The server cannot start as it is configured."""


def describe(error: "ValidationError") -> str:
    """One line that names each bad field, and repeats none of the values."""
    lines = []
    for problem in error.errors(include_input=False)[:5]:
        unknown = problem["type"] == "extra_forbidden"
        cause = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
        field = ".".join(map(str, problem["loc"]))
        lines.append(f"{field}: {cause}" if field else cause)
    return "; ".join(lines)
