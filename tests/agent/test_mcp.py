import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from benchmarks.servers import free_port
from serve_app.agent.tools import mcp_connections, mcp_tools
from serve_app.errors import SetupError
from tests.agent.support import MCP_COMMAND, act, observations
from tests.support.up import survivors
from tests.support.wire import all_of, until

EVERY_TOOL = {"type": "mcp-tool", "server": "gauges"}
HEIGHT = act("height", fell="Harter Fell")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def process(*command, **options):
    with subprocess.Popen(command, **options) as running:
        try:
            yield running
        finally:
            running.kill()


async def about(agent, **fields):
    return json.loads(observations(await agent(act("about_me"), "Done", **fields))[0])


async def assert_hanging_up_cancels(agent, note):
    reading = asyncio.create_task(all_of(agent.stream(act("wait", note=str(note)))))
    await until(note.exists)
    reading.cancel()
    await until(lambda: note.read_text() == "cancelled")


async def test_an_http_server_that_comes_up_late(agent_with, provider, monkeypatch, tmp_path):
    monkeypatch.setattr(mcp_tools, "RETRY_SECONDS", 0)
    port, named = free_port(), EVERY_TOOL | {"name": "height"}
    servers = {"gauges": {"url": f"http://127.0.0.1:{port}/mcp", "token_variable": "GAUGE_TOKEN"}}
    with pytest.raises(SetupError, match="needs the variable GAUGE_TOKEN"):
        await agent_with(named, mcp_servers=servers)
    monkeypatch.setenv("GAUGE_TOKEN", "sesame")
    agent = await agent_with(named, EVERY_TOOL, mcp_servers=servers)
    assert "gauges cannot be reached" in observations(await agent(HEIGHT, "Done"))[0]

    with process(*MCP_COMMAND, str(port)):
        await until(lambda: listens(port), 60)
        found, missed = observations(await agent(HEIGHT, act("height", fell="Oxby"), "Done"))
        assert found == "778 metres"
        assert missed.startswith("Error: ") and "no fell is named Oxby" in missed
        while "about_me" not in provider.calls[-1].prompt:
            await agent("Done")
        assert "The height of a fell.\n  - fell (string)" in provider.calls[-1].prompt
        seen = await about(agent, workspace="team")
        assert (seen["authorization"], seen["workspace"]) == ("Bearer sesame", "team")
        await assert_hanging_up_cancels(agent, tmp_path / "note")
        assert "gauges cannot be reached" in observations(await agent(act("crash"), "Done"))[0]


async def test_a_stdio_server(agent_with, monkeypatch, tmp_path):
    monkeypatch.setattr(mcp_connections, "MAX_PROCESSES", 1)
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("GAUGE_TOKEN", "sesame")
    server = {"command": MCP_COMMAND, "env": {"UNITS": "m"}, "pass_variables": ["GAUGE_TOKEN"]}
    agent = await agent_with(EVERY_TOOL, mcp_servers={"gauges": server})
    first = await about(agent)
    assert {"UNITS", "GAUGE_TOKEN", "OPENAI_API_KEY"} - {*first["variables"]} == {"OPENAI_API_KEY"}
    await assert_hanging_up_cancels(agent, tmp_path / "note")
    assert (await about(agent))["pid"] == first["pid"]

    assert (await about(agent, workspace="team"))["pid"] != first["pid"]
    await until(lambda: not psutil.pid_exists(first["pid"]))
    crashed, found = observations(await agent(act("crash"), HEIGHT, "Done", workspace="team"))
    assert "gauges cannot be reached" in crashed
    assert found == "778 metres"


async def test_a_missing_program_fails_only_its_tool(agent_with, tmp_path):
    servers = {"gauges": {"command": [str(tmp_path / "absent")]}}
    agent = await agent_with(EVERY_TOOL | {"name": "height"}, mcp_servers=servers)
    assert "gauges cannot be reached" in observations(await agent(HEIGHT, "Done"))[0]


def test_a_stubborn_server_ends_when_headwater_is_killed():
    program = f"""
import asyncio
from serve_app.agent.settings import McpServerConfig
from serve_app.agent.tools.mcp_connections import Connections

async def main():
    config = McpServerConfig(command={[*MCP_COMMAND, "stubborn"]})
    async with Connections("gauges", config).client("default"):
        print(flush=True)
        await asyncio.Future()

asyncio.run(main())
"""
    with process(sys.executable, "-c", program, stdout=subprocess.PIPE) as headwater:
        headwater.stdout.readline()
        started = psutil.Process(headwater.pid).children(recursive=True)
    assert started
    assert not survivors(started)
