"""How further services and imports are served, whatever they do."""

import asyncio

import aiohttp
import pytest

from serve_app.errors import HeadwaterError
from serve_app.trustgraph import knowledge
from tests.support.server import Server
from tests.support.wire import until

TOKEN = {"token": "sesame"}


@pytest.fixture
def received():
    return []


@pytest.fixture
async def http(config, monkeypatch, received):
    async def count(context, fields):
        for n in range(fields["up_to"]):
            yield {"n": n, "workspace": context.caller.workspace}

    async def keep(context, frames):
        async for frame in frames:
            if "bad" in frame:
                raise HeadwaterError("invalid-request", "a bad frame")
            if "unreadable" in frame:
                continue
            await asyncio.sleep(0 if received else 0.2)  # the importer is gone by then
            received.append((context.caller.workspace, frame["n"]))

    monkeypatch.setitem(knowledge.FLOW_SERVICES, "count", count)
    monkeypatch.setitem(knowledge.IMPORTS, "numbers", keep)
    monkeypatch.setenv("HEADWATER_TOKEN", "sesame")
    with Server(config, "llm") as server:
        async with aiohttp.ClientSession(f"{server.url}/api/v1/") as session:
            yield session


async def test_a_further_service_answers_over_rest_and_the_socket(http):
    async def post(up_to):
        headers = {"authorization": "Bearer sesame"}
        path = "flow/default/service/count"
        return await (await http.post(path, json={"up-to": up_to}, headers=headers)).json()

    assert (await post(1))["n"] == 0
    assert "many replies" in (await post(2))["error"]["message"]
    async with http.ws_connect("socket", params=TOKEN) as socket:
        frame = {"id": 1, "service": "count", "workspace": "team", "request": {"up-to": 2}}
        await socket.send_json(frame)
        replies = [await socket.receive_json() for _ in range(2)]
    assert [(r["response"]["n"], r["complete"]) for r in replies] == [(0, False), (1, True)]
    assert replies[0]["response"]["workspace"] == "team"


async def test_an_importer_that_closes_at_once_loses_nothing(http, received):
    path, query = "flow/default/import/numbers", TOKEN | {"workspace": "team"}
    async with http.ws_connect(path, params=query) as socket:
        await socket.send_str("{oops")
        for n in range(2000):
            await socket.send_json({"n": n, "padding": "x" * 500})
    await until(lambda: len(received) == 2000)
    assert received == [("team", n) for n in range(2000)]


async def test_an_import_that_fails_closes_with_the_cause(http):
    async with http.ws_connect("flow/default/import/numbers", params=TOKEN) as socket:
        await socket.send_json({"bad": True})
        closing = await socket.receive()
    assert (closing.data, closing.extra) == (1008, "a bad frame")


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("default/import/numbers", {}, 401),
        ("default/import/numbers", {"params": {"token": "wrong"}}, 401),
        ("default/import/numbers", {"params": TOKEN, "origin": "http://other.test"}, 403),
        ("other/import/numbers", {"params": TOKEN}, 404),
        ("default/import/rows", {"params": TOKEN}, 404),
        ("default/export/triples", {"params": TOKEN}, 404),
    ],
)
async def test_an_import_is_refused_at_the_handshake(http, path, options, status):
    with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
        await http.ws_connect(f"flow/{path}", **options)
    assert caught.value.status == status
