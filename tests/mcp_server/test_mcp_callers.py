"""Each call runs as the key of its own request."""

import asyncio

import aiohttp
import pytest
from mcp import MCPError

from serve_app.access.keys import KeyStore, NewKey
from serve_app.quota.settings import KeyLimits
from tests.mcp_server.support import HEADERS, both_protocols, connect, store, tool_call
from tests.support.provider import HANG, Script, answer
from tests.support.wire import until

QUESTION = {"question": "Who lives here?", "collection": "zoo"}
ANIMALS = {"north": "Walruses", "south": "Penguins"}


def make_key(server, workspace, **limits):
    new = NewKey(workspace=workspace, limits=KeyLimits(**limits))
    return KeyStore(server.config.data).create(new)["key"]


@pytest.fixture(scope="module")
def keys(zoo):
    for workspace, animal in ANIMALS.items():
        store(zoo, [{"id": workspace, "title": "", "text": f"{animal} live here."}], workspace)
    return {workspace: make_key(zoo, workspace) for workspace in ANIMALS}


async def post(server, key, message, **headers):
    headers = HEADERS | {"authorization": f"Bearer {key}"} | headers
    async with aiohttp.request("POST", f"{server.url}/mcp", json=message, headers=headers) as reply:
        await reply.read()
        return reply


@both_protocols
async def test_two_callers_side_by_side_each_read_their_own(zoo, provider, keys, mode):
    provider.play(lambda call: answer(*(a for a in ANIMALS.values() if a in call.prompt), gap=0.05))

    async def ask(workspace):
        async with connect(zoo, mode, keys[workspace]) as client:
            calls = (client.call_tool("document_rag", QUESTION) for _ in range(3))
            for result in await asyncio.gather(*calls):
                found = result.structured_content
                assert found["answer"] == ANIMALS[workspace]
                assert [source["document_id"] for source in found["sources"]] == [workspace]

    await asyncio.gather(*map(ask, ANIMALS))


async def test_only_its_own_key_cancels_a_call(zoo, provider, keys):
    provider.play(Script(["Walruses", HANG]))
    session = {"mcp-session-id": "known-to-both"}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    asking = asyncio.create_task(
        post(zoo, keys["north"], tool_call("document_rag", **QUESTION), **session)
    )
    await until(lambda: provider.calls)
    assert (await post(zoo, keys["south"], cancel, **session)).status == 202
    await post(zoo, keys["north"], tool_call("list_collections", 2), **session)
    assert not provider.calls[0].closed_at
    await post(zoo, keys["north"], cancel, **session)
    await until(lambda: provider.calls[0].closed_at)
    assert (await asking).content.total_bytes == 0


@both_protocols
async def test_over_a_limit_is_429_and_the_client_says_why(zoo, provider, keys, mode):
    provider.play(Script(["Walruses", HANG]))
    key = make_key(zoo, "north", open_streams=1)
    async with connect(zoo, mode, key) as client:
        first = asyncio.create_task(client.call_tool("document_rag", QUESTION))
        await until(lambda: provider.calls)
        with pytest.raises(MCPError, match="streams") as refused:
            await client.call_tool("document_rag", QUESTION)
        assert refused.value.data == {"code": "rate-limited", "retryable": True}
        reply = await post(zoo, key, tool_call("document_rag", **QUESTION))
        assert (reply.status, reply.headers["retry-after"].isdigit()) == (429, True)
        first.cancel()
        await until(lambda: provider.calls[0].closed_at)
