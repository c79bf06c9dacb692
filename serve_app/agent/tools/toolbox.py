"""The tools that each caller has."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from serve_app.agent.settings import AgentConfig, McpServerConfig, McpTool, PythonTool
from serve_app.agent.tools import python
from serve_app.agent.tools.services import ServiceTools
from serve_app.agent.tools.stored import AGENT, CONTEXT_KEY, MCP, TOOL, read_server, read_tool
from serve_app.agent.tools.tool import Tool
from serve_app.requests import Caller, config_owner
from serve_app.stored.store import Snapshot, Store

if TYPE_CHECKING:
    from serve_app.agent.tools.mcp_tools import McpTools

MAX_THREADS = 64

logger = logging.getLogger(__name__)


class _Shelf(NamedTuple):
    """The tools of the config file, or those that one workspace has stored."""

    built: list[Tool]
    remote: list[tuple[McpTool, "McpTools"]]

    async def tools_in(self, groups: list[str]) -> list[Tool]:
        tools = [tool for tool in self.built if tool.settings.is_in(groups)]
        for entry, server in self.remote:
            if entry.is_in(groups):
                tools += await server.tools(entry)
        return tools


class Toolbox:
    def __init__(self, settings: AgentConfig, services: ServiceTools, store: Store) -> None:
        self._settings, self._services, self._store = settings, services, store
        # Apart from the loop's own, which tools that hang would use up.
        self._threads = ThreadPoolExecutor(MAX_THREADS, "tool")
        self._configured = _Shelf([], [])
        # A stored server keeps no connection between calls, so it can simply be let go.
        self._stored: WeakKeyDictionary[Snapshot, _Shelf] = WeakKeyDictionary()
        self._servers: WeakSet[McpTools] = WeakSet()

    async def open(self) -> None:
        servers: dict[str, McpTools] = {}
        for entry in self._settings.tools:
            if isinstance(entry, PythonTool):
                tool = await asyncio.to_thread(python.load, entry, self._threads)
                self._configured.built.append(tool)
            elif isinstance(entry, McpTool):
                if (name := entry.server) not in servers:
                    servers[name] = await self._server(name, self._settings.mcp_servers[name])
                self._configured.remote.append((entry, servers[name]))
            else:
                self._configured.built.append(self._services.build(entry))
        await self._store.warm()

    async def tools_of(self, caller: Caller, groups: list[str]) -> list[Tool]:
        """The caller's tools in these groups. Of two with one name, the first counts."""
        snapshot = await self._store.get(config_owner(caller))
        if snapshot not in self._stored:
            self._stored[snapshot] = await self._shelf_of(snapshot)
        stored = self._stored[snapshot]
        replaced = {tool.name for tool in stored.built} | {entry.name for entry, _ in stored.remote}
        others = [t for t in await self._configured.tools_in(groups) if t.name not in replaced]
        return await stored.tools_in(groups) + others

    async def context_of(self, caller: Caller) -> str:
        snapshot = await self._store.get(config_owner(caller))
        return snapshot.of(AGENT).get(CONTEXT_KEY, self._settings.context)

    async def _shelf_of(self, snapshot: Snapshot) -> _Shelf:
        shelf = _Shelf([], [])
        for tool_id, record in snapshot.of(TOOL).items():
            entry = read_tool(tool_id, record)
            if not isinstance(entry, McpTool):
                shelf.built.append(self._services.build(entry))
            elif entry.server in snapshot.of(MCP):
                stored = read_server(snapshot.of(MCP)[entry.server])
                config = McpServerConfig(url=stored.url)
                server = await self._server(entry.server, config, stored.auth_token)
                remote = {"remote_name": stored.remote_name or entry.server}
                shelf.remote.append((entry.model_copy(update=remote), server))
            else:
                logger.warning("the tool %r waits for its MCP entry %r", tool_id, entry.server)
        return shelf

    async def _server(
        self, name: str, config: McpServerConfig, token: str | None = None
    ) -> "McpTools":
        # The SDK is slow to import, and most servers never need it.
        module = await asyncio.to_thread(import_module, "serve_app.agent.tools.mcp_tools")
        server: McpTools = module.McpTools(name, config, token)
        self._servers.add(server)
        return server

    async def aclose(self) -> None:
        await asyncio.gather(self._store.aclose(), *(server.aclose() for server in self._servers))
        self._threads.shutdown(wait=False, cancel_futures=True)
