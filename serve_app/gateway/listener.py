"""The gateway's own HTTP server, on the running event loop."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from serve_app.errors import SetupError
from serve_app.limits import MAX_REQUEST_BYTES

BACKLOG = 4096


def bind(host: str, port: int) -> socket.socket:
    """Sets SO_REUSEADDR, so a restarted gateway need not wait out its old connections."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise SetupError(f"cannot listen on {host}:{port}: {cause}") from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process is not ours


@asynccontextmanager
async def listening(
    app: ASGIApp, bound: socket.socket, keep_alive: float, grace: int
) -> AsyncIterator[None]:
    """Serves until the block ends, then gives open streams `grace` seconds to finish."""
    server = _Server(
        uvicorn.Config(
            app,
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
        )
    )
    serving = asyncio.create_task(server.serve([bound]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
