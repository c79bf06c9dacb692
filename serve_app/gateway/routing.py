"""An entry of the gateway's route table."""

from collections.abc import Callable
from typing import Any

from starlette.routing import Route
from starlette.types import ASGIApp

from serve_app.access.identity import Role
from serve_app.events import Failed


class Endpoint(Route):
    """`needs` is the least role that may call it, or None if it is public and holds no data.

    `refusal` words a failure in the route's own format, where that is not TrustGraph's.
    """

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Any],
        needs: Role | None,
        refusal: Callable[[Failed], ASGIApp] | None = None,
    ) -> None:
        super().__init__(path, handler, methods=method.split())
        self.needs, self.refusal = needs, refusal
