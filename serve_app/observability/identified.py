"""Gives each request to the gateway its id, and counts it."""

from collections.abc import Awaitable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve_app.observability.metrics import TRAFFIC
from serve_app.observability.scope import arrive

HEADER = "x-request-id"
_OPENINGS = frozenset(("http.response.start", "websocket.accept", "websocket.http.response.start"))


class Identified:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope)
        request = arrive(
            given.get(HEADER, ""), given.get("traceparent", ""), scope["type"] == "websocket"
        )

        # Every token passes here, so it is no coroutine of its own.
        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] in _OPENINGS:
                header = HEADER.encode(), request.request_id.encode()
                message["headers"] = [*message.get("headers", ()), header]
                scope["answered"] = True
                TRAFFIC.responses[message.get("status", 101)] += 1
            return send(message)

        TRAFFIC.open += 1
        try:
            await self._app(scope, receive, send_with_id)
        finally:
            TRAFFIC.open -= 1
        # Not after an error, which the HTTP server is about to log.
        request.open = False
