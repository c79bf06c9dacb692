"""The tools that each caller has."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING

from serve_app.agent.settings import AgentConfig, McpTool, PythonTool
from serve_app.agent.tools import python
from serve_app.agent.tools.services import ServiceTools
from serve_app.agent.tools.tool import Tool
from serve_app.requests import Caller

if TYPE_CHECKING:
    from serve_app.agent.tools.mcp_tools import McpTools

MAX_THREADS = 64


class Toolbox:
    def __init__(self, settings: AgentConfig, services: ServiceTools) -> None:
        self._settings, self._services = settings, services
        # Apart from the loop's own, which tools that hang would use up.
        self._threads = ThreadPoolExecutor(MAX_THREADS, "tool")
        self._built: list[Tool] = []
        self._remote: list[McpTool] = []
        self._servers: dict[str, McpTools] = {}

    async def open(self) -> None:
        for entry in self._settings.tools:
            if isinstance(entry, PythonTool):
                self._built.append(await asyncio.to_thread(python.load, entry, self._threads))
            elif isinstance(entry, McpTool):
                self._remote.append(entry)
            else:
                self._built.append(self._services.build(entry))
        for name in {entry.server for entry in self._remote}:
            # The SDK is slow to import, and most servers never need it.
            module = await asyncio.to_thread(import_module, "serve_app.agent.tools.mcp_tools")
            self._servers[name] = module.McpTools(name, self._settings.mcp_servers[name])

    async def tools_of(self, caller: Caller, groups: list[str]) -> list[Tool]:
        """The caller's tools in these groups. Of two with one name, the first counts."""
        tools = [tool for tool in self._built if tool.settings.is_in(groups)]
        for entry in self._remote:
            if entry.is_in(groups):
                tools += await self._servers[entry.server].tools(entry)
        return tools

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers.values()))
        self._threads.shutdown(wait=False, cancel_futures=True)
