import asyncio
import json
import subprocess
import sys

import aiohttp
import pytest

from serve_app.limits import MAX_REQUEST_BYTES
from tests.mcp_server.support import HEADERS, both_protocols, connect, tool_call
from tests.support.provider import HANG, Script
from tests.support.wire import until

QUESTION = {"question": "What do otters eat?", "collection": "zoo"}


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(headers=HEADERS) as session:
        yield session


@both_protocols
@pytest.mark.parametrize("steps", [[HANG], ["Fish", HANG]], ids=["silent", "answering"])
async def test_cancelling_closes_that_clients_provider_stream_alone(zoo, provider, mode, steps):
    """The two clients give their calls the same id."""
    provider.play(Script(steps))
    async with connect(zoo, mode) as first, connect(zoo, mode) as second:
        calls = []
        for client in (first, second):
            calls.append(asyncio.create_task(client.call_tool("document_rag", QUESTION)))
            await until(lambda: len(provider.calls) == len(calls))
        calls[0].cancel()
        await until(lambda: provider.calls[0].closed_at)
        assert not (await first.call_tool("list_collections")).is_error
        assert not (provider.calls[1].closed_at or calls[1].done())
        calls[1].cancel()
        await until(lambda: provider.calls[1].closed_at)


async def test_hanging_up_closes_the_provider_stream_and_leaves_no_task(zoo, provider, http):
    def in_the_door():
        names = (task.get_coro().__qualname__ for task in asyncio.all_tasks(zoo.loop))
        return [name for name in names if name.startswith(("Mcp", "Streamable", "Event.wait"))]

    provider.play(Script(["Fish", HANG]))
    posting = asyncio.ensure_future(
        http.post(f"{zoo.url}/mcp", json=tool_call("document_rag", **QUESTION))
    )
    await until(lambda: provider.calls)
    assert in_the_door()
    posting.cancel()
    await until(lambda: provider.calls[0].closed_at)
    await until(lambda: not in_the_door())


async def test_a_call_needs_no_earlier_request(zoo, http):
    """As when another gateway answered `initialize`."""
    call, headers = tool_call("list_collections"), {"mcp-session-id": "from-elsewhere"}
    async with http.post(f"{zoo.url}/mcp", json=call, headers=headers) as reply:
        [data] = [line for line in (await reply.text()).splitlines() if line.startswith("data:")]
    assert json.loads(data[5:])["result"]["structuredContent"]["collections"][0]["name"] == "zoo"


@pytest.mark.parametrize(
    ("method", "options", "status", "cause"),
    [
        ("POST", {"data": "{"}, 400, "not JSON"),
        ("POST", {"data": "[" * 65 + "]" * 65}, 400, "64 levels"),
        ("POST", {"json": [1]}, 400, "single JSON-RPC"),
        ("POST", {"json": {}, "headers": {"origin": "https://example.com"}}, 403, "origin"),
        ("POST", {"headers": {"content-length": str(MAX_REQUEST_BYTES + 1)}}, 413, "16 MiB"),
        ("POST", {"json": {}, "headers": {"authorization": "Bearer wrong"}}, 401, "key"),
        ("GET", {}, 405, "takes POST"),
        ("DELETE", {}, 405, "takes POST"),
    ],
)
async def test_a_refusal_is_a_json_rpc_error(zoo, http, method, options, status, cause):
    async with http.request(method, f"{zoo.url}/mcp", **options) as reply:
        body = await reply.json()
    assert (reply.status, body["jsonrpc"], body["id"]) == (status, "2.0", None)
    assert cause in body["error"]["message"]


@pytest.mark.integration
def test_the_gateway_starts_without_the_sdk():
    code = "import sys, serve_app.gateway.app; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
