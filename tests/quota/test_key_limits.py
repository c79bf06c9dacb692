"""Limits and usage, as a caller of the real gateway meets them."""

import json
from contextlib import aclosing

import aiohttp
import pytest

from serve_app.cli import main
from serve_app.quota.usage import this_month
from tests.quota.support import ask, fetch, new_key, opened, usage
from tests.support.provider import HANG, Script, answer
from tests.support.server import Server
from tests.support.wire import over_sse, until


async def test_requests_over_the_limit_get_429_and_spare_other_keys(start, config, provider):
    key, other = new_key(config.data, requests_per_minute=2), new_key(config.data)
    url = start().url
    assert [(await ask(url, key))[0] for _ in range(2)] == [200, 200]
    for path in ("/api/v1/text-completion", "/api/v1/flow/default/service/text-completion"):
        status, wait, reply = await ask(url, key, path=path)
        assert status == 429
        assert 1 < int(wait) <= 30
        assert "requests a minute (2)" in reply["error"]["message"]
    assert len(provider.calls) == 2
    assert (await ask(url, other))[0] == 200
    assert (await usage(url, key))[0]["requests"] == 2


async def test_each_call_on_a_socket_is_a_request(start, config):
    key = new_key(config.data)
    url, codes = start(limits={"requests_per_minute": 2}).url, []
    async with (
        aiohttp.ClientSession(headers=key) as http,
        http.ws_connect(f"{url}/api/v1/socket") as socket,
    ):
        for n in range(3):
            await socket.send_json(
                {"id": n, "service": "text-completion", "request": {"prompt": "a"}}
            )
            codes.append((await socket.receive_json())["response"].get("error", {}).get("code"))
    assert codes == [None, None, "rate-limited"]


async def test_the_operator_has_no_limits(start):
    url = start(limits={"requests_per_minute": 1, "tokens_per_minute": 1}).url
    assert [(await ask(url, {}))[0] for _ in range(3)] == [200] * 3


async def test_an_answer_is_finished_and_its_excess_is_a_debt(start, config, provider):
    key = new_key(config.data, tokens_per_minute=60)
    url = start().url
    provider.play(answer("Long", usage=(60, 600)))
    assert (await ask(url, key))[2]["response"] == "Long"
    status, wait, reply = await ask(url, key, streaming=True)
    assert status == 429
    assert 570 < int(wait) <= 601
    assert "tokens a minute (60)" in reply["error"]["message"]


async def test_tokens_count_while_a_stream_is_open_and_after_it_is_cancelled(
    start, config, provider
):
    key = new_key(config.data, tokens_per_minute=20)
    url = start().url
    provider.play(Script([*["word"] * 100, " end", HANG]))
    body = {"prompt": "Hi", "streaming": True}
    async with aclosing(over_sse(url, "text-completion", body, headers=key)) as messages:
        while not (await anext(messages))["response"].endswith("end"):
            pass
        assert (await ask(url, key))[0] == 429
    await until(lambda: provider.calls[0].closed_at)
    assert (await ask(url, key))[0] == 429
    [row] = await usage(url, key)
    assert (row["requests"], row["cancelled"], row["out_tokens"]) == (1, 1, 101)
    assert row["estimated_tokens"] == row["in_tokens"] + 101 > 101


@pytest.mark.parametrize("reported", [None, (0, 0)])
async def test_counts_that_a_provider_leaves_out_are_estimated(start, provider, reported):
    url = start().url
    provider.play(answer("a", "b", "c" * 400, usage=reported))
    await ask(url, {}, "word" * 1000)
    [row] = await usage(url, {})
    assert row["out_tokens"] == 102
    assert 1000 <= row["in_tokens"] < 1010
    assert row["estimated_tokens"] == row["in_tokens"] + row["out_tokens"]


async def test_a_call_that_no_model_took_costs_no_tokens(start, config, provider):
    key = new_key(config.data, tokens_per_minute=10)
    url = start().url
    provider.play(Script([], status=500))
    assert (await ask(url, key, "word" * 1000, model="nonesuch"))[0] == 404
    assert [(await ask(url, key, "word" * 1000))[0] for _ in range(2)] == [502, 502]
    [row] = await usage(url, key)
    assert (row["model"], row["in_tokens"], row["out_tokens"]) == ("mock", 0, 0)


async def test_a_stream_that_closes_makes_room_for_another(start, config, provider):
    key = new_key(config.data, open_streams=1)
    url = start().url
    provider.play(Script(["First", HANG]))
    async with aclosing(await opened(url, key)):
        status, wait, reply = await ask(url, key)
    assert (status, wait) == (429, "1")
    assert "open streams (1)" in reply["error"]["message"]
    await until(lambda: provider.calls[0].closed_at)
    provider.play(answer("Next"))
    assert [(await ask(url, key))[0] for _ in range(5)] == [200] * 5


async def test_who_sees_whose_usage(start, config, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", token := "the-operators-own-token")
    keys = {
        "ann": new_key(config.data, "ann", "red", "write"),
        "boss": new_key(config.data, "boss", "red", "admin"),
        "cy": new_key(config.data, "cy", "blue", "admin"),
        "operator": {"authorization": f"Bearer {token}"},
    }
    url = start().url
    for key in keys.values():
        await ask(url, key)

    async def seen_by(name, **query):
        return {row["name"] for row in await usage(url, keys[name], **query)}

    assert await seen_by("ann") == {"ann"}
    assert await seen_by("boss") == {"ann", "boss"}
    assert await seen_by("cy") == {"cy"}
    assert await seen_by("operator", month=this_month()) == set(keys)
    assert await seen_by("operator", workspace="red") == {"ann", "boss"}
    assert await seen_by("operator", month="1999-12") == set()
    assert (await fetch("GET", f"{url}/api/v1/usage?month=May", keys["cy"]))[0] == 400


async def test_the_command_shows_usage_from_before_a_restart(config, capfd):
    for _ in range(2):
        with Server(config, "prompt") as server:
            await ask(server.url, {})
    with Server(config, "prompt") as server:
        assert main(["usage", "-u", server.url]) == main(["usage", "-u", server.url, "--json"]) == 0
    _, row, as_json = capfd.readouterr().out.splitlines()
    assert row.split() == ["-", "-", "operator", "mock", "2", "0", "6", "14", "0"]
    assert json.loads(as_json)["out_tokens"] == 14
