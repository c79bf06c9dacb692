"""Connections to one MCP server. No two workspaces share one, since a server may keep state."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from pathlib import Path

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from serve_app.agent.settings import McpServerConfig
from serve_app.agent.tools.tool import ToolError
from serve_app.errors import SetupError

CONNECT_SECONDS = 60.0
IDLE_SECONDS = 600.0
MAX_PROCESSES = 16
# Time for the word that a call is cancelled to reach the server.
_LINGER_SECONDS = 0.2
_TETHER = str(Path(__file__).with_name("tether.py"))
_tls = cache(httpx2.create_ssl_context)

logger = logging.getLogger(__name__)


class _Connection:
    """The SDK's client must be opened and closed by one task, so each has a task of its own."""

    def __init__(self) -> None:
        self.client: Client | None = None
        self.settled = asyncio.Event()
        self.users = 0
        self.closing = False
        self.lifetime: asyncio.Timeout | None = None

    def close_in(self, seconds: float | None) -> None:
        if self.lifetime and not self.lifetime.expired():
            now = asyncio.get_running_loop().time()
            self.lifetime.reschedule(None if seconds is None else now + seconds)

    @property
    def usable(self) -> bool:
        return not (self.closing or (self.lifetime and self.lifetime.expired()))


class Connections:
    """Over HTTP each call has its own. A command keeps a process for each workspace until idle."""

    def __init__(self, name: str, config: McpServerConfig, token: str | None = None) -> None:
        self._name, self._config = name, config
        token = self._secret(config.token_variable) if config.token_variable else token
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._env = config.env | {name: self._secret(name) for name in config.pass_variables}
        self._kept: dict[str, _Connection] = {}
        self._tasks: dict[_Connection, asyncio.Task[None]] = {}

    def _secret(self, variable: str) -> str:
        if value := os.environ.get(variable, "").strip():
            return value
        raise SetupError(f"the MCP server {self._name} needs the variable {variable}")

    @asynccontextmanager
    async def client(self, workspace: str) -> AsyncIterator[Client]:
        connection = self._kept_for(workspace) if self._config.command else self._connect()
        connection.users += 1
        try:
            await connection.settled.wait()
            if not connection.client:
                raise self._unreachable()
            connection.close_in(None)
            yield connection.client
        except MCPError as error:
            if error.code != types.CONNECTION_CLOSED:
                raise ToolError(error.message) from None
            logger.warning("MCP server %s: %r", self._name, error)
            connection.closing = True  # the next call starts a new process
            raise self._unreachable() from None
        finally:
            connection.users -= 1
            if not connection.users and connection.client:
                connection.close_in(self._idle_seconds(connection))

    def _unreachable(self) -> ToolError:
        return ToolError(f"the MCP server {self._name} cannot be reached; the log says why")

    def _idle_seconds(self, connection: _Connection) -> float:
        return IDLE_SECONDS if self._config.command and connection.usable else _LINGER_SECONDS

    def _kept_for(self, workspace: str) -> _Connection:
        self._kept = {name: each for name, each in self._kept.items() if each.usable}
        connection = self._kept.pop(workspace, None)
        if not connection and len(self._kept) >= MAX_PROCESSES:
            idle = next((each for each in self._kept.values() if not each.users), None)
            if not idle:
                raise ToolError(f"the MCP server {self._name} is busy with other workspaces")
            idle.closing = True
            idle.close_in(0)
        self._kept[workspace] = connection or self._connect()  # the last used comes last
        return self._kept[workspace]

    def _connect(self) -> _Connection:
        connection = _Connection()
        self._tasks[connection] = asyncio.create_task(self._hold(connection))
        return connection

    async def _hold(self, connection: _Connection) -> None:
        try:
            # The timeout is inside the stack, so that the SDK's own clean-up is not cancelled.
            async with AsyncExitStack() as stack:
                try:
                    async with asyncio.timeout(CONNECT_SECONDS) as connection.lifetime:
                        connection.client = await self._open(stack)
                        connection.settled.set()
                        connection.close_in(self._idle_seconds(connection))
                        await asyncio.Future()
                except TimeoutError:
                    if not connection.client:
                        raise
                finally:
                    connection.closing, connection.lifetime = True, None
        except Exception as error:
            logger.warning("MCP server %s: %r", self._name, error)
        finally:
            connection.client = None
            connection.settled.set()
            del self._tasks[connection]

    async def _open(self, stack: AsyncExitStack) -> Client:
        config = self._config
        if config.url:
            tls = await asyncio.to_thread(_tls)
            http = httpx2.AsyncClient(headers=self._headers, verify=tls, timeout=None)
            await stack.enter_async_context(http)
            transport = streamable_http_client(config.url, http_client=http)
        else:
            # The SDK passes on only HOME, PATH and the like, so the server sees no provider key.
            tethered = ["-I", "-S", _TETHER, str(os.getpid()), *(config.command or ())]
            server = StdioServerParameters(
                command=sys.executable, args=tethered, env=self._env, cwd=config.cwd
            )
            transport = stdio_client(server, errlog=sys.__stderr__ or sys.stderr)
        return await stack.enter_async_context(Client(transport, validate_tool_results=False))

    async def aclose(self) -> None:
        for connection in self._tasks:
            connection.closing = True
            connection.close_in(0)
        if self._tasks:
            await asyncio.wait(self._tasks.values())
