"""Which request the running code works on."""

import re
from contextvars import ContextVar
from dataclasses import dataclass
from uuid import uuid4

_SANE_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


@dataclass(slots=True)
class Scope:
    """It is closed rather than unset, as tasks that a request started may outlive it."""

    request_id: str
    traceparent: str | None = None
    is_socket: bool = False
    calls: int = 0
    open: bool = True


_arrived: ContextVar[Scope | None] = ContextVar("arrived", default=None)
_working: ContextVar[Scope | None] = ContextVar("working", default=None)


def arrive(request_id: str, traceparent: str, is_socket: bool) -> Scope:
    """At the gateway. The headers are the caller's, and count only if they are well formed."""
    scope = Scope(
        request_id if _SANE_ID.fullmatch(request_id) else uuid4().hex,
        traceparent if _TRACEPARENT.fullmatch(traceparent) else None,
        is_socket,
    )
    _arrived.set(scope)
    _working.set(scope)
    return scope


def work_on(request_id: str) -> Scope:
    """In a service. Closing the result leaves a calling service's scope open."""
    scope = Scope(request_id)
    if current_request_id() != request_id:
        _working.set(scope)
    return scope


def current_request_id() -> str | None:
    scope = _working.get()
    return scope.request_id if scope and scope.open else None


def began_in_a_request() -> bool:
    return _working.get() is not None


def new_request_id() -> str:
    """The id of the HTTP request at hand. The calls on a socket number themselves after it."""
    scope = _arrived.get()
    if not (scope and scope.open):
        return uuid4().hex
    scope.calls += 1
    return f"{scope.request_id}.{scope.calls}" if scope.is_socket else scope.request_id


def given_traceparent() -> str | None:
    scope = _arrived.get()
    return scope.traceparent if scope and scope.open else None
