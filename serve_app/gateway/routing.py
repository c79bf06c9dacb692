"""The entries of the gateway's route table."""

from collections.abc import Callable, Sequence
from typing import Any

from starlette.routing import Match, Route, WebSocketRoute
from starlette.types import ASGIApp, Scope

from serve_app.access.identity import Role
from serve_app.events import Failed


class Endpoint(Route):
    """`needs` is the least role that may call it, or None if it is public and holds no data.

    `refusal` words a failure in the route's own format, where that is not TrustGraph's.
    A route that is not `metered` counts against no limit, and answers under overload too.
    """

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Any],
        needs: Role | None,
        refusal: Callable[[Failed], ASGIApp] | None = None,
        metered: bool = True,
    ) -> None:
        super().__init__(path, handler, methods=method.split())
        self.needs, self.refusal = needs, refusal
        self.metered = metered and needs is not None


class SocketEndpoint(WebSocketRoute):
    """One that `checks_each_call` may be opened with no key, which then comes in a frame."""

    refusal = None

    def __init__(
        self, path: str, handler: Callable[..., Any], needs: Role, checks_each_call: bool = False
    ) -> None:
        super().__init__(path, handler)
        self.needs, self.checks_each_call = needs, checks_each_call
        self.metered = not checks_each_call


Entry = Endpoint | SocketEndpoint


def find(table: Sequence[Entry], scope: Scope) -> tuple[Entry | None, bool]:
    """The first entry that fits, and whether its method does too. Sets the path's parameters."""
    found: Entry | None = None
    for entry in table:
        match, adds = entry.matches(scope)
        if match is Match.FULL:
            scope.update(adds)
            return entry, True
        if match is Match.PARTIAL and not found:
            found, found_adds = entry, adds
    if found:
        scope.update(found_adds)
    return found, False
