"""The entries of the gateway's route table."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from starlette.requests import Request
from starlette.routing import Match, Route, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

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
        handler: Callable[[Request], Awaitable[ASGIApp]],
        needs: Role | None,
        refusal: Callable[[Failed], ASGIApp] | None = None,
        metered: bool = True,
    ) -> None:
        super().__init__(path, handler, methods=method.split())
        self.needs, self.refusal = needs, refusal
        self.metered = metered and needs is not None

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Without Starlette's wrapper for exceptions, which each token would pass through."""
        response = await self.endpoint(Request(scope, receive, send))
        await response(scope, receive, send)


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
        if not entry.path_regex.match(scope["path"]):  # many times as quick as `matches`
            continue
        match, adds = entry.matches(scope)
        if match is Match.FULL:
            scope.update(adds)
            return entry, True
        if match is Match.PARTIAL and not found:
            found, found_adds = entry, adds
    if found:
        scope.update(found_adds)
    return found, False
