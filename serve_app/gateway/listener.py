"""The gateway's own HTTP server, on the running event loop."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import psutil
import uvicorn
from starlette.types import ASGIApp

from serve_app.errors import SetupError
from serve_app.gateway.connections import Connection, SocketConnection
from serve_app.limits import MAX_REQUEST_BYTES

BACKLOG = 4096
# uvloop takes one in each turn, so they queue at a busy loop. All at once would hold up tokens.
ACCEPTS_PER_TURN = 8
# For a connection that has just been made to send its request.
LAST_CALL_SECONDS = 2.0
_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


def bind(host: str, port: int, shared: bool = False) -> socket.socket:
    """Sets SO_REUSEADDR, so a restarted gateway need not wait out its old connections.

    The kernel deals a port's connections among all who bind it as `shared`.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, reuse_port=shared)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SetupError(f"cannot listen on {host}:{port}: {cause}") from None


def listeners_on(port: int) -> int:
    """How many sockets of this machine listen there; 0 if the system will not say."""
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.AccessDenied:
        return 0
    return sum(s.status == psutil.CONN_LISTEN and s.laddr[1:] == (port,) for s in sockets)


class Listener(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, bound: socket.socket) -> None:
        super().__init__(config)
        self._bound = bound
        self._connecting: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._bound.setblocking(False)
        self._watch_port()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._close_port()
        await super().shutdown()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process is not ours

    async def drain(self, seconds: float) -> None:
        """Takes no more connections, and closes each as soon as it has no call open."""
        await self._stop_accepting()
        connections = self.server_state.connections
        for connection in list(connections):
            connection.retire(within=0)
        await asyncio.sleep(LAST_CALL_SECONDS)
        await self._close_when_idle(seconds / 2)
        # A socket whose calls always overlap would else be cut in mid-call.
        for connection in connections:
            _scope_of(connection)["takes_no_calls"] = True
        await self._close_when_idle(seconds / 2)

    async def _close_when_idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while connections := self.server_state.connections:
                    for connection in list(filter(_may_shut_down, connections)):
                        connection.shutdown()
                    await asyncio.sleep(_POLL_SECONDS)

    async def _stop_accepting(self) -> None:
        """Closing a socket resets the connections in its queue, so those are taken first."""
        self._accept(2 * BACKLOG)
        self._close_port()
        await asyncio.gather(*self._connecting)

    def _close_port(self) -> None:
        if self._bound.fileno() >= 0:
            asyncio.get_running_loop().remove_reader(self._bound.fileno())
            self._bound.close()

    def _watch_port(self) -> None:
        if self._bound.fileno() >= 0:
            asyncio.get_running_loop().add_reader(self._bound.fileno(), self._accept)

    def _accept(self, most: int = ACCEPTS_PER_TURN) -> None:
        loop = asyncio.get_running_loop()
        for _ in range(most if self._bound.fileno() >= 0 else 0):
            try:
                accepted = self._bound.accept()[0]
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # out of descriptors, and the port stays readable
                logger.warning("cannot take a connection: %s", error)
                loop.remove_reader(self._bound.fileno())
                loop.call_later(_POLL_SECONDS * 10, self._watch_port)
                return
            self._connecting.add(task := loop.create_task(self._connect(accepted)))
            task.add_done_callback(self._connecting.discard)

    async def _connect(self, accepted: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(self._protocol, accepted)

    def _protocol(self) -> asyncio.Protocol:
        make: Any = self.config.http_protocol_class
        protocol: asyncio.Protocol = make(self.config, self.server_state, self.lifespan.state)
        return protocol


def _scope_of(connection: object) -> dict[str, Any]:
    return getattr(connection, "scope", None) or {}


def _may_shut_down(connection: object) -> bool:
    """uvicorn lets an HTTP response finish, but would close a WebSocket in mid-call.

    A socket's handler may put `is_idle` in its scope. Without that, its client closes it.
    """
    scope = _scope_of(connection)
    return scope.get("type") != "websocket" or bool(scope.get("is_idle", bool)())


@asynccontextmanager
async def listening(
    app: ASGIApp, bound: socket.socket, keep_alive: float, grace: int
) -> AsyncIterator[Listener]:
    """Serves until the block ends, then gives open streams `grace` seconds to finish."""
    server = Listener(
        uvicorn.Config(
            app,
            http=Connection,
            ws=SocketConnection,
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=grace,
            # Above the stated limit, so that a frame a little too large spares the other calls.
            ws_max_size=4 * MAX_REQUEST_BYTES,
            ws_ping_interval=keep_alive,
            ws_ping_timeout=None,
            ws_per_message_deflate=False,
        ),
        bound,
    )
    serving = asyncio.create_task(server.serve([]))
    try:
        yield server
    finally:
        server.should_exit = True
        await serving
        bound.close()
