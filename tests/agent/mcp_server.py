"""A real MCP server.  Usage: mcp_server.py [PORT | stubborn]"""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("gauges", log_level="ERROR")


@server.tool()
def height(fell: str) -> str:
    """The height of a fell."""
    if fell != "Harter Fell":
        raise ToolError(f"no fell is named {fell}")
    return "778 metres"


@server.tool(name="about.me")
def about(context: Context) -> dict:
    request = context.request_context
    headers = request.request.headers if request.request else {}
    return {
        "pid": os.getpid(),
        "variables": sorted(os.environ),
        "authorization": headers.get("authorization"),
        "workspace": request.meta["headwater/workspace"],
    }


@server.tool()
async def wait(note: str) -> str:
    Path(note).write_text("started")
    try:
        return await asyncio.Future()
    finally:
        Path(note).write_text("cancelled")


@server.tool()
def crash() -> str:
    os._exit(1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            server.run()
        case ["stubborn"]:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            server.run()
            time.sleep(60)
        case [port]:
            server.run("streamable-http", host="127.0.0.1", port=int(port))
