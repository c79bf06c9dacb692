"""`POST /mcp`. Each request stands alone, so any gateway can answer it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from serve_app.access.identity import admitted
from serve_app.gateway.reading import read_body, read_json
from serve_app.gateway.routing import Endpoint
from serve_app.limits import MAX_REQUEST_BYTES
from serve_app.mcp_server.exchange import SESSION_HEADER, Exchange, refusal
from serve_app.trustgraph.edge import Edge
from serve_app.wiring import Services

if TYPE_CHECKING:
    from serve_app.mcp_server.server import McpServer

PATH = "/mcp"

# The key, the session and the request's id.
_CallName = tuple[str | None, str, str | int]


class McpDoor:
    def __init__(self, services: Services, edge: Edge) -> None:
        self._services, self._edge = services, edge
        self._server: McpServer | None = None
        self._open: dict[_CallName, Exchange] = {}

    def routes(self) -> list[Endpoint]:
        return [Endpoint("POST", PATH, self._post, "ask", refusal)]

    async def _post(self, request: Request) -> ASGIApp:
        body = await read_body(request, MAX_REQUEST_BYTES)
        exchange = Exchange(request, body, read_json(body))
        if (name := _name(request, exchange.cancels)) and name in self._open:
            self._open[name].cancelled.set()

        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            with self._listed(_name(request, exchange.id), exchange):
                server = self._server or await self._start()
                await exchange.through(server.answer, scope, send)

        return answer

    async def _start(self) -> "McpServer":
        module = await asyncio.to_thread(import_module, "serve_app.mcp_server.server")
        self._server = server = self._server or module.McpServer(self._services, self._edge)
        return server

    @contextmanager
    def _listed(self, name: _CallName | None, exchange: Exchange) -> Iterator[None]:
        if name:
            self._open[name] = exchange
        try:
            yield
        finally:
            if name and self._open.get(name) is exchange:
                del self._open[name]

    async def aclose(self) -> None:
        for exchange in self._open.values():
            exchange.cancelled.set()


def _name(request: Request, call_id: object) -> _CallName | None:
    """Clients of the 2025 protocols cancel by a second request, which names the first by its id.

    Every client counts its ids from the same start, so an id means nothing without a session.
    """
    session = request.headers.get(SESSION_HEADER)
    if session and isinstance(call_id, str | int):
        return admitted.get().key_id, session, call_id
    return None
