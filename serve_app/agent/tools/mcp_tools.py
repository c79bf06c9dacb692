"""The tools of one MCP server."""

import asyncio
import logging
import re
import time
from functools import partial
from typing import Any

from mcp import types

from serve_app.agent.settings import McpServerConfig, McpTool
from serve_app.agent.tools.mcp_connections import CONNECT_SECONDS, Connections
from serve_app.agent.tools.tool import Tool, ToolContext, ToolError, as_text, parameters_of
from serve_app.events import Text
from serve_app.requests import DEFAULT_WORKSPACE
from serve_app.service import Stream

FIRST_LISTING_SECONDS = 15.0
RELIST_SECONDS = 60.0
RETRY_SECONDS = 2.0
MAX_PAGES = 100

logger = logging.getLogger(__name__)


class McpTools:
    """Lists in the background. Only a request that comes right after the start waits for that."""

    def __init__(self, name: str, config: McpServerConfig, token: str | None = None) -> None:
        self._name = name
        self._connections = Connections(name, config, token)
        self._listed: dict[str, types.Tool] = {}
        self._built: dict[str, list[Tool]] = {}
        self._patience_ends = self._relist_at = time.monotonic() + FIRST_LISTING_SECONDS
        self._listing = asyncio.create_task(self._list())

    async def tools(self, entry: McpTool) -> list[Tool]:
        now = time.monotonic()
        if self._listing.done() and now >= self._relist_at:
            self._listing = asyncio.create_task(self._list())
        needs_listing = entry.arguments is None or not entry.description
        if needs_listing and now < self._patience_ends:
            await asyncio.wait([self._listing], timeout=self._patience_ends - now)
        key = entry.model_dump_json()
        if key not in self._built:
            names = [entry.remote_name or entry.name] if entry.name else list(self._listed)
            self._built[key] = [self._build(entry, name) for name in names]
        return self._built[key]

    async def _list(self) -> None:
        """If it fails, the last list stands."""
        listed: dict[str, types.Tool] = {}
        pause, cursor = RETRY_SECONDS, None
        try:
            async with (
                asyncio.timeout(CONNECT_SECONDS),
                self._connections.client(DEFAULT_WORKSPACE) as client,
            ):
                for _ in range(MAX_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    listed |= {tool.name: tool for tool in page.tools}
                    if not (cursor := page.next_cursor):
                        break
            pause, self._listed, self._built = RELIST_SECONDS, listed, {}
        except Exception as error:
            logger.warning("cannot list the tools of MCP server %s: %r", self._name, error)
        self._patience_ends, self._relist_at = 0, time.monotonic() + pause

    def _build(self, entry: McpTool, remote_name: str) -> Tool:
        listed, declared = self._listed.get(remote_name), entry.arguments is not None
        if declared:
            parameters = parameters_of(entry.arguments or [])
        else:
            parameters = listed.input_schema if listed else {"type": "object"}
        # Providers take fewer characters in a name than MCP does.
        name = entry.name or re.sub(r"[^A-Za-z0-9_-]", "_", remote_name)[:64] or "_"
        description = (listed and listed.description) or ""
        run = partial(self._call, remote_name)
        return Tool(entry, name, description, parameters, run, checks_itself=not declared)

    async def _call(self, name: str, arguments: dict[str, Any], context: ToolContext) -> Stream:
        workspace = context.caller.workspace
        meta: Any = {"headwater/workspace": workspace, "headwater/collection": context.collection}
        async with self._connections.client(workspace) as client:
            result = await client.call_tool(name, arguments, meta=meta)
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise ToolError(text or "the tool failed")
        structured = result.structured_content
        yield Text(text or ("" if structured is None else as_text(structured)))

    async def aclose(self) -> None:
        self._listing.cancel()
        await asyncio.wait([self._listing])
        await self._connections.aclose()


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out]"
