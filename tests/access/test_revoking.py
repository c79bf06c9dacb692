"""A key is revoked in the files, as another gateway or the command would do it."""

import asyncio
import itertools
import json

import aiohttp
import pytest

from serve_app.access.keys import KeyStore
from tests.access.support import As, bearing, make_key
from tests.support.provider import HANG, Script, answer
from tests.support.wire import until

ASK = {"prompt": "a", "streaming": True}
SILENT = Script(["first", HANG])
FLOWING = Script(itertools.cycle(["more", 0.001]))
MCP_ASK = {"name": "document_rag", "arguments": {"question": "a"}}
STREAMS = {
    "/api/v1/text-completion": ASK,
    "/api/v1/flow/default/service/text-completion": ASK,
    "/api/v1/agent": {"question": "a", "streaming": True},
    "/v1/chat/completions": {
        "model": "openai:mock",
        "messages": [{"role": "user", "content": "a"}],
        "stream": True,
    },
    "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": MCP_ASK},
}


@pytest.fixture
def key(whole, provider, documents):
    return make_key(whole, "write", "revoking")


@pytest.fixture(scope="module")
def documents(whole):
    asyncio.run(As(whole, make_key(whole, "write", "revoking")).ingest("Some text."))


async def revoke(server, key):
    KeyStore(server.config.data).revoke(key["id"])
    await As(server, make_key(server)).get("models")  # a new key has the gateway read at once


@pytest.mark.parametrize("script", [SILENT, FLOWING], ids=["silent", "flowing"])
@pytest.mark.parametrize("path", STREAMS)
async def test_a_stream_ends_once_with_an_error(whole, key, provider, path, script):
    provider.play(script)
    asking = asyncio.create_task(As(whole, key).post(path, **STREAMS[path]))
    await until(lambda: provider.calls and provider.calls[0].bytes_sent)
    await revoke(whole, key)
    lines = [line for line in (await asking).text.splitlines() if "{" in line]
    assert [line for line in lines if "revoked" in line] == lines[-1:]
    await until(lambda: provider.calls[0].closed_at)


async def test_a_call_that_does_not_stream_gets_401_and_other_keys_go_on(whole, key, provider):
    provider.play(lambda call: SILENT if call.prompt == "a" else answer("b", "c", gap=0.1))
    cut = asyncio.create_task(As(whole, key).post("text-completion", prompt="a"))
    other = As(whole, make_key(whole, "ask", "revoking"))
    spared = asyncio.create_task(other.post("text-completion", prompt="b"))
    await until(lambda: len(provider.calls) == 2)
    await revoke(whole, key)
    assert (await cut).status == 401
    assert (await spared).json["response"] == "bc"


async def test_a_stream_ends_when_its_key_s_maker_is_revoked(whole, provider):
    provider.play(SILENT)
    maker = make_key(whole, workspace="revoking")
    made = As(whole, (await As(whole, maker).post("keys")).json)
    asking = asyncio.create_task(made.post("text-completion", **ASK))
    await until(lambda: provider.calls)
    await revoke(whole, maker)
    assert "revoked" in (await asking).text
    await until(lambda: provider.calls[0].closed_at)


@pytest.mark.parametrize("in_frame", [False, True])
async def test_a_socket_s_calls_each_end_and_then_it_closes(whole, key, provider, http, in_frame):
    provider.play(FLOWING)
    headers = {} if in_frame else bearing(key["key"])
    async with http.ws_connect(f"{whole.url}/api/v1/socket", headers=headers) as socket:
        if in_frame:
            await socket.send_json({"type": "auth", "token": key["key"]})
        for number in range(3):
            await socket.send_json({"id": number, "service": "text-completion", "request": ASK})
        await until(lambda: len(provider.calls) == 3)
        await revoke(whole, key)
        frames = [json.loads(frame.data) async for frame in socket]
    assert socket.close_code == 1008
    for number in range(3):
        own = [frame for frame in frames if frame.get("id") == number]
        assert [frame for frame in own if frame["complete"]] == own[-1:]
        assert own[-1]["error"]["code"] == "unauthorized"
    await until(lambda: all(call.closed_at for call in provider.calls))


async def test_an_import_socket_closes(whole, key, http):
    url = f"{whole.url}/api/v1/flow/default/import/triples"
    async with http.ws_connect(url, params={"token": key["key"]}) as socket:
        await revoke(whole, key)
        closing = await socket.receive()
    assert (closing.type, closing.data) == (aiohttp.WSMsgType.CLOSE, 1008)
    assert "revoked" in closing.extra


async def test_an_upload_is_refused_midway(whole, key):
    async def body():
        yield b"Some text."
        await revoke(whole, key)
        await asyncio.sleep(HANG)

    reply = await As(whole, key).send("POST", "documents?id=a.txt", data=body())
    assert reply.status == 401


async def test_a_stalled_reader_loses_its_provider_stream(whole, key, provider, http):
    provider.play(Script(itertools.repeat("word " * 10_000)))
    url = f"{whole.url}/api/v1/text-completion"
    async with http.post(url, json=ASK, headers=bearing(key["key"])):
        sent = -1
        while sent != (sent := provider.calls[0].bytes_sent):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        await revoke(whole, key)
        await until(lambda: provider.calls[0].closed_at)
