import json
from contextlib import aclosing

import pytest

from serve_app.access.identity import OPERATOR, admitted
from serve_app.trustgraph.edge import Edge
from tests.agent import conftest
from tests.agent.support import MCP_COMMAND, act, observations
from tests.support.wire import all_of

agent_with = conftest.agent_with


@pytest.fixture
async def put(config):
    async with aclosing(Edge(config, {})) as edge:

        async def put(kind, key, record, workspace="default"):
            admitted.set(OPERATOR)
            value = record if isinstance(record, str) else json.dumps(record)
            body = {"operation": "put", "values": [{"type": kind, "key": key, "value": value}]}
            messages, _ = await edge.answer("config", body, workspace=workspace)
            return (await all_of(messages))[0].get("error")

        yield put


async def test_a_stored_tool_is_its_workspace_s_own_and_replaces_a_configured_one(
    put,
    agent_with,
    provider,
):
    record = {"type": "text-completion", "name": "Ask around", "description": "The stored one."}
    assert not await put("tool", "a", record, "team")
    assert not await put("agent", "additional-context", "We sell maps.", "team")
    assert "another tool" in (await put("tool", "b", record, "team"))["message"]
    agent = await agent_with({"type": "text-completion", "name": "Ask_around"})

    events = await agent(act("Ask_around", question="Who?"), "Nobody", "Done", workspace="team")
    assert observations(events) == ["Nobody"]
    assert "The stored one." in provider.calls[0].prompt
    assert "We sell maps." in provider.calls[0].prompt
    await agent("Done")
    assert "general knowledge" in provider.calls[-1].prompt
    assert "We sell maps." not in provider.calls[-1].prompt


async def test_a_stored_tool_cannot_name_a_server_of_the_config_file(put, agent_with, provider):
    assert not await put("tool", "height", {"type": "mcp-tool", "mcp-tool": "gauges"})
    agent = await agent_with(mcp_servers={"gauges": {"command": MCP_COMMAND}})
    await agent("Done")
    assert "height" not in provider.calls[0].prompt
