"""The official client checks each structured result against the tool's output schema."""

import pytest
from mcp import MCPError

from tests.agent.support import act, in_turn
from tests.mcp_server.support import both_protocols, connect
from tests.support.provider import DROP, Script, answer

QUESTION = {"question": "What do otters eat?", "collection": "zoo"}


async def call_with_progress(client, name, arguments):
    told = []

    async def note(progress, total, message):
        told.append((progress, message))

    result = await client.call_tool(name, arguments, progress_callback=note)
    assert [step for step, _ in told] == list(range(1, len(told) + 1))
    return result, [message for _, message in told]


@both_protocols
async def test_a_host_finds_a_collection_searches_it_and_asks(zoo, provider, mode):
    async with connect(zoo, mode) as client:
        assert (client.protocol_version < "2026") == (mode == "legacy")
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
            "list_collections": True,
            "search": True,
            "document_rag": True,
            "graph_rag": True,
            "agent": False,
        }
        listed = await client.call_tool("list_collections")
        assert listed.structured_content == {
            "collections": [{"name": "zoo", "documents": 2, "passages": 2}]
        }

        found = await client.call_tool("search", {"query": "fish", "collection": "zoo", "limit": 1})
        [passage] = found.structured_content["results"]
        assert found.content[0].text == f"[1] Otters (otters)\n{passage['text']}"
        assert not provider.calls

        for name in ("document_rag", "graph_rag"):
            result, told = await call_with_progress(client, name, QUESTION)
            assert result.structured_content["answer"] == "Hello, world"
            assert "Otters eat fish" in result.structured_content["sources"][0]["text"]
            assert result.content[0].text.startswith("Hello, world\n\n[1] Otters (otters)\n[2] ")
            assert ("following links" in told) == (name == "graph_rag")
            assert told[0] == "searching" and {"passages found: 2", "answering"} <= set(told)


async def test_the_agent_reports_its_steps_and_not_each_token(zoo, provider):
    long = "Fish. " * 200
    step = act("search_documents", question="otters")
    provider.play(in_turn(step, "They eat fish.", f"Thought: I know.\nFinal Answer: {long}"))
    async with connect(zoo) as client:
        result, told = await call_with_progress(client, "agent", QUESTION)
    assert result.structured_content["answer"].strip() == long.strip()
    assert result.structured_content["sources"][0]["document_id"] == "otters"
    assert {"thinking", "calling search_documents", "answering"} <= set(told)
    assert len(told) < 30


async def test_an_answer_that_was_cut_short_says_so(zoo, provider):
    provider.play(answer("Otters", finish="length"))
    async with connect(zoo) as client:
        result = await client.call_tool("document_rag", QUESTION)
    assert result.structured_content["finish_reason"] == "length"
    assert "incomplete" in result.content[0].text


@both_protocols
async def test_a_failure_is_a_result_that_names_its_cause(zoo, provider, mode):
    provider.play(Script(["Half an ans", 0.01, DROP]))
    async with connect(zoo, mode) as client:
        for name, arguments, cause in [
            ("search", {"query": " "}, "invalid-request: query: the question is empty"),
            ("search", {"query": "a", "workspace": "other"}, "workspace: unknown key"),
            ("search", {"query": "a", "mode": "magic"}, "mode: "),
            ("graph_rag", {"question": "a", "collection": "farm"}, "not-found: "),
            ("document_rag", QUESTION, "provider: "),
        ]:
            result = await client.call_tool(name, arguments)
            assert result.is_error and cause in result.content[0].text
            assert "Half" not in result.content[0].text
        with pytest.raises(MCPError, match="unknown tool 'guess'; this server has list_"):
            await client.call_tool("guess")


async def test_the_address_may_name_a_workspace(zoo):
    async with connect(zoo, query="?workspace=other") as client:
        assert (await client.call_tool("list_collections")).structured_content["collections"] == []
