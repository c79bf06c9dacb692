"""What every provider does, against a server that refuses what the vendor would."""

import asyncio
import json
import random
from contextlib import aclosing

import pytest
from msgspec.structs import asdict

from serve_app.events import Done, Reasoning, Text, ToolCall
from serve_app.llm.providers import PROVIDERS
from serve_app.llm.refusals import ProviderError
from serve_app.service import collect
from tests.providers import wires
from tests.providers.vendors import VENDORS
from tests.support.provider import DROP, HANG
from tests.support.wire import until

ANSWER = [Reasoning("Hm, "), Reasoning("so."), Text("çığ "), Text("\n\n"), Text("مرحبا\u2028🌊")]
CALLS = [ToolCall("call_1", "depth", '{"river": "Wend"}'), ToolCall("call_2", "now", "{}")]
RIVER = {"type": "object", "properties": {"river": {"type": "string", "maxLength": 9}}}
TOOLS = [{"name": "depth", "description": "In metres", "parameters": RIVER}, {"name": "now"}]


def in_pieces(data):
    """Cut at arbitrary places, with a pause at each so that the pieces arrive apart."""
    cuts = sorted(random.Random(len(data)).sample(range(1, len(data)), 8))
    pieces = (data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True))
    return [step for piece in pieces for step in (piece, 0.001)]


def leaves(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [leaf for item in inner for leaf in leaves(item)]
    return [value]


async def failure_of(stream):
    """The text before the error, and the error."""
    text = ""
    with pytest.raises(ProviderError) as caught:
        async for event in stream:
            assert type(event) is Text
            text += event.text
    return text, caught.value


def test_every_provider_is_under_contract():
    assert {vendor.id.partition(":")[0] for vendor in VENDORS.values()} == {*PROVIDERS} - {"local"}


async def test_text_reasoning_usage_and_endings(ask, far_end):
    wire = far_end.wire
    endings = {"stop": "stop", "length": "length", wire.filtered: "content_filter"}
    for sent in filter(None, endings):
        far_end.streams(*in_pieces(wire.stream(ANSWER, sent)))
        reply = await collect(ask(system="Be brief."))
        assert (reply.text, reply.reasoning) == ("çığ \n\nمرحبا\u2028🌊", "Hm, so.")
        assert reply.done == Done(endings[sent], in_token=3, out_token=7)


async def test_parameters_pass_through_only_when_set(ask, far_end):
    far_end.streams(far_end.wire.stream(ANSWER))
    await collect(ask(tool_choice="auto", stop=[]))
    await collect(ask(temperature=0, max_tokens=77, stop=["END"], json_schema=RIVER))
    bare, full = (json.dumps(call.body) for call in far_end.calls)
    for word in ("temperature", "77", "END", "river"):
        assert (word in bare, word in full) == (False, True)
    assert "stop" not in bare


async def test_tool_calls_and_the_turn_after_them(ask, far_end):
    far_end.streams(*in_pieces(far_end.wire.stream(ANSWER + CALLS, "tool_calls")))
    reply = await collect(ask(tools=TOOLS, tool_choice="auto"))
    assert [ToolCall(c.id, c.name, c.arguments) for c in reply.tool_calls] == CALLS
    assert reply.done.finish_reason == "tool_calls"

    turns = [
        {"role": "user", "content": "How deep?"},
        {"role": "assistant", "tool_calls": [asdict(call) for call in reply.tool_calls]},
        {"role": "tool", "tool_call_id": "call_1", "content": "4 m"},
        {"role": "tool", "tool_call_id": "call_2", "content": ""},
    ]
    await collect(ask(messages=turns, tools=TOOLS))
    sent = leaves(far_end.calls[-1].body)
    signs = isinstance(far_end.wire, wires.Messages | wires.Converse)
    assert "4 m" in sent
    assert ("Hm, so." in sent) == signs
    assert (wires.SIGNATURE in sent) == (signs or far_end.wire == wires.Chat("gemini"))


async def test_a_conversation_that_another_model_began_is_accepted(ask, far_end):
    far_end.streams(far_end.wire.stream(ANSWER))
    state = json.dumps({"version": 1, "model": "other:m", "value": [{"signature": "foreign"}]})
    call = {"id": "functions.depth:0/" * 4, "name": "depth", "arguments": '{"ri', "state": state}
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "How deep?"},
        {"role": "user", "content": "The Wend."},
        {"role": "assistant", "content": "\n", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "bad JSON"},
    ]
    for offer in ({"tools": TOOLS}, {"tools": TOOLS, "tool_choice": "none"}, {}):
        await collect(ask(messages=turns, **offer))
        sent = json.dumps(far_end.calls[-1].body)
        assert all(text in sent for text in ("Be brief.", "The Wend.", "bad JSON"))
        assert "foreign" not in sent


async def test_a_model_that_cannot_stream_answers_at_once(connect, far_end):
    far_end.replies(far_end.wire.whole(ANSWER + CALLS, "tool_calls"))
    for streaming in (False, True):
        ask = await connect(streaming=streaming)
        thought, text, *calls, done = [event async for event in ask(tools=TOOLS)]
        assert (thought, text) == (Reasoning("Hm, so."), Text(wires.joined(ANSWER, Text)))
        assert [ToolCall(c.id, c.name, c.arguments) for c in calls] == CALLS
        assert done == Done("tool_calls", in_token=3, out_token=7)
        asked = far_end.calls[-1].body.get("stream", "stream" in far_end.paths[-1])
        assert asked is streaming


async def test_leaving_closes_the_connection(ask, far_end):
    far_end.streams(far_end.wire.framed(far_end.wire.opening([Text("First")])), HANG)
    async with aclosing(ask()) as stream:
        assert await anext(stream) == Text("First")
        assert far_end.calls[0].closed_at is None
    await until(lambda: far_end.calls[0].closed_at)

    far_end.streams(HANG)
    waiting = asyncio.create_task(collect(ask()))
    await until(lambda: far_end.calls[1:])
    waiting.cancel()
    await until(lambda: far_end.calls[1].closed_at)


async def test_overload_and_refusals_are_told_apart(ask, far_end, vendor):
    for status, code, retryable in (
        (429, "rate-limited", True),
        (503, "provider", True),
        (529, "provider", True),
        (400, "invalid-request", False),
        (401, "provider", False),
        (404, "provider", False),
    ):
        words = f"no, {vendor.secret or '[key]'}"
        far_end.replies(far_end.wire.error(words), status, **{"retry-after": "7"})
        _, error = await failure_of(ask())
        assert (error.code, error.retryable) == (code, retryable)
        assert error.retry_after == (7 if retryable else None)
        assert error.message == f"status {status}: no, [key]"
        assert error.__cause__ is None


async def test_an_error_or_a_cut_in_mid_stream_is_never_an_ending(ask, far_end, vendor):
    wire = far_end.wire
    start = wire.framed(wire.opening([Text("Half"), CALLS[0]]))
    for fault, words in (
        (wire.breakdown(f"engine died, {vendor.secret or '[key]'}"), "engine died, [key]"),
        (b"", "before the answer was finished"),
        (DROP, "before the answer was finished"),
        (wire.frame(wire.closing("stop")[0])[:-9], "before the answer was finished"),
    ):
        far_end.streams(start, 0.01, fault)
        text, error = await failure_of(ask())
        assert (text, error.code, error.retryable) == ("Half", "provider", True)
        assert words in error.message


@pytest.mark.parametrize("vendor", ["openai"], indirect=True)
async def test_only_a_kept_connection_is_tried_again_at_once(ask, far_end, monkeypatch):
    async def hang_up(request):
        request.transport.abort()
        await asyncio.sleep(HANG)

    far_end.replies(far_end.wire.whole(ANSWER))
    await collect(ask())
    monkeypatch.setattr(far_end, "complete", hang_up)
    errors = [(await failure_of(ask()))[1] for _ in range(2)]
    assert [(error.retryable, error.retry_after) for error in errors] == [(True, 0), (True, None)]


@pytest.mark.parametrize("vendor", ["openai", "vertex-claude", "bedrock", "ollama"], indirect=True)
async def test_no_pool_caps_the_streams(ask, far_end):
    far_end.streams(far_end.wire.framed(far_end.wire.opening([Text("First")])), HANG)
    streams = [ask() for _ in range(120)]
    assert await asyncio.gather(*map(anext, streams)) == [Text("First")] * 120
    await asyncio.gather(*(stream.aclose() for stream in streams))
