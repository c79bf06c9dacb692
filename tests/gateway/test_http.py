import asyncio
import json

import httpx2
import pytest

from serve_app.limits import MAX_REQUEST_BYTES
from tests.support.provider import Script, answer, chunk, ending
from tests.support.wire import all_of, over_sse

SHORT, FLOW = "/api/v1/", "/api/v1/flow/default/service/"


@pytest.mark.parametrize(
    ("kind", "body", "status", "cause"),
    [
        ("text-completion", b"{", 400, "not JSON"),
        ("text-completion", b"[]", 400, "JSON object"),
        ("text-completion", b"[" * 70 + b"]" * 70, 400, "64 levels"),
        ("text-completion", b"[" * 100_000, 400, "64 levels"),
        ("text-completion", b'{"prompt": 5}', 400, "prompt: Input should be a valid string"),
        ("text-completion", b'{"prompt": "a", "streaming": "no"}', 400, "streaming"),
        ("text-completion", b'{"prompt": "a", "model": "x"}', 404, "unknown model 'x'"),
        ("prompt", b'{"id": "absent"}', 404, "absent"),
        ("prompt", b'{"id": "question", "terms": {"question": "bare"}}', 400, "terms"),
        ("telepathy", b"{}", 404, "unknown service 'telepathy'"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_failures_have_their_status_except_on_flow_paths(
    start, http, kind, body, status, cause
):
    url = start().url
    for path, expected in ((SHORT, status), (FLOW, 200)):
        async with http.post(url + path + kind, data=body) as response:
            assert response.status == expected
            assert cause in (await response.json())["error"]["message"]


async def test_a_stream_that_fails_before_its_first_byte_has_a_true_status(start, http, provider):
    provider.play(Script([b"down"], status=500))
    url, body = start().url, {"prompt": "a", "streaming": True}
    async with http.post(url + SHORT + "text-completion", json=body) as response:
        assert (response.status, response.content_type) == (502, "application/json")
    async with http.post(url + FLOW + "text-completion", json=body) as response:
        assert (response.status, response.content_type) == (200, "text/event-stream")
        assert json.loads((await response.read())[5:])["error"]["type"] == "llm-error"


async def test_silence_is_filled_with_keep_alives_that_proxies_pass_on(start, http, provider):
    provider.play(Script([0.3, "a", 0.3, "b", ending()]))
    url, body = start(keep_alive=0.05).url, {"prompt": "a", "streaming": True}
    async with http.post(url + SHORT + "text-completion", json=body) as response:
        before, between, *_ = (await response.text()).split("data:")
    assert ": keep-alive" in before
    assert ": keep-alive" in between
    assert response.headers["x-accel-buffering"] == "no"
    assert "no-transform" in response.headers["cache-control"]


async def test_a_body_that_is_too_large_is_refused_unread(start):
    host, port = start().url.removeprefix("http://").split(":")
    reader, writer = await asyncio.open_connection(host, port)
    head = f"POST {FLOW}prompt HTTP/1.1\r\nhost: {host}\r\ncontent-length: {MAX_REQUEST_BYTES + 1}"
    writer.write(f"{head}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_a_body_of_unstated_length_is_counted(start, http):
    async def body():
        for _ in range(17):
            yield b" " * 2**20

    async with http.post(start().url + SHORT + "prompt", data=body()) as response:
        assert response.status == 413


async def test_trustgraph_spellings_are_read(start, provider):
    body = {"id": "question", "terms": {"question": '"Why?"'}, "max-tokens": 9, "model": None}
    [message] = await all_of(over_sse(start().url, "prompt", body | {"unheard-of": 1}))
    assert message["text"] == message["response"] == "Hello, world"
    assert "Why?" in provider.calls[0].prompt
    assert provider.calls[0].body["max_tokens"] == 9


async def test_reasoning_stays_out_of_the_answer(start, provider):
    provider.play(Script([chunk(reasoning_content="Hm."), *answer("Yes").steps]))
    [message] = await all_of(over_sse(start().url, "text-completion", {"prompt": "a"}))
    assert (message["reasoning"], message["response"]) == ("Hm.", "Yes")


async def test_health_names_what_is_down_and_calls_no_provider(start, http, provider):
    server = start()
    assert (await http.get(f"{server.url}/healthz")).status == 200
    server.down = ["llm"]
    response = await http.get(f"{server.url}/healthz")
    assert (response.status, (await response.json())["error"]["message"]) == (503, "not ready: llm")
    assert not provider.calls


async def test_a_tool_call_and_its_result_make_the_round_trip(start, provider):
    called = {"index": 0, "id": "c1", "function": {"name": "now", "arguments": "{}"}}
    provider.play(Script([chunk(tool_calls=[called]), ending("tool_calls")]))
    url, turns = start().url, [{"role": "user", "content": "What time is it?"}]
    body = {"messages": turns, "tools": [{"name": "now"}], "stop": "END"}
    [asking] = await all_of(over_sse(url, "text-completion", body))

    provider.play(answer("Noon"))
    turns.append({"role": "assistant", "content": None, "tool_calls": asking["tool_calls"]})
    turns.append({"role": "tool", "tool_call_id": "c1", "content": "12:00"})
    assert (await all_of(over_sse(url, "text-completion", body)))[0]["response"] == "Noon"
    sent = provider.calls[1].body
    assert sent["messages"][1]["tool_calls"][0]["function"]["name"] == "now"
    assert (sent["messages"][2]["tool_call_id"], sent["stop"]) == ("c1", ["END"])


def test_an_unexpected_error_in_a_route_is_json_and_names_no_cause(server, monkeypatch):
    def broken(*_):
        raise KeyError("a secret")

    monkeypatch.setattr("serve_app.gateway.app.read_json", broken)
    reply = httpx2.post(f"{server.url}/api/v1/text-completion", json={})
    assert (reply.status_code, reply.json()["error"]["code"]) == (500, "internal")
    assert reply.headers["x-request-id"] in reply.text and "secret" not in reply.text
