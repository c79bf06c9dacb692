import asyncio
from itertools import cycle

import pytest

from tests.support.provider import HANG, Script, answer
from tests.support.wire import until


def request(call_id, prompt, **envelope):
    body = {"prompt": prompt, "streaming": True}
    return {"id": call_id, "service": "text-completion", "request": body} | envelope


@pytest.fixture
async def socket(start, http, provider):
    """The model spells out its prompt, and hangs at the prompt `hang`."""
    provider.play(
        lambda call: Script(["h", HANG]) if call.prompt == "hang" else answer(*call.prompt)
    )
    async with http.ws_connect(f"{start().url}/api/v1/socket") as socket:
        yield socket


async def texts(socket, count):
    texts = {}
    while count:
        frame = await socket.receive_json()
        texts[frame["id"]] = texts.get(frame["id"], "") + frame["response"]["response"]
        count -= frame["complete"]
    return texts


async def test_many_calls_share_a_socket(socket):
    prompts = {f"id-{n}": f"prompt number {n}" for n in range(40)}
    for call_id, prompt in prompts.items():
        await socket.send_json(request(call_id, prompt))
    assert await texts(socket, len(prompts)) == prompts


@pytest.mark.parametrize(
    ("frame", "code"),
    [({"type": "cancel", "id": "a"}, "cancelled"), (request("a", "again"), "invalid-request")],
    ids=["cancel", "same-id"],
)
async def test_ending_one_call_spares_the_others(socket, provider, frame, code):
    for call_id in "ab":
        await socket.send_json(request(call_id, "hang"))
        await socket.receive_json()
    await socket.send_json(frame)
    last = await socket.receive_json()
    assert (last["id"], last["complete"], last["error"]["code"]) == ("a", True, code)
    await until(lambda: provider.calls[0].closed_at)
    await socket.send_json({"type": "cancel", "id": "a"})
    await socket.send_json(request("a", "free again"))
    assert await texts(socket, 1) == {"a": "free again"}
    assert provider.calls[1].closed_at is None


@pytest.mark.parametrize(
    ("frame", "call_id", "cause"),
    [
        ([], None, "JSON object"),
        ({"service": "prompt"}, None, "needs an id"),
        ({"id": "x"}, "x", "unknown service"),
        (request("x", "a", flow="other"), "x", "unknown flow"),
        (request("x", ["a"]), "x", "prompt:"),
        (request("x", "a", workspace={"a": 1}), "x", "workspace:"),
        ({"id": "x", "service": "prompt", "request": {"id": "a", "terms": [1]}}, "x", "terms:"),
        (request("x", "a" * 17 * 2**20), None, "16 MiB"),
    ],
    ids=range(8),
)
async def test_a_bad_frame_gets_an_error_and_the_socket_goes_on(socket, frame, call_id, cause):
    await socket.send_json(frame)
    reply = await socket.receive_json()
    assert (reply["id"], reply["complete"]) == (call_id, True)
    assert reply["error"] == reply["response"]["error"]
    assert cause in reply["error"]["message"]
    await socket.send_json(request("next", "fine"))
    assert await texts(socket, 1) == {"next": "fine"}


async def test_a_client_that_has_stopped_reading_can_still_cancel(socket, provider):
    provider.play(Script(cycle(["x" * 50_000, 0.0])))
    for call_id in "ab":
        await socket.send_json(request(call_id, "flood"))
    await asyncio.sleep(0.5)
    for call_id in "ab":
        await socket.send_json({"type": "cancel", "id": call_id})
    await until(lambda: [bool(call.closed_at) for call in provider.calls] == [True, True])
