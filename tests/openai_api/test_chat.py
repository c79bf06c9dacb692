import json
import time

import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.events import Done, Reasoning, Started, Text, ToolCall
from serve_app.openai_api.call_ids import id_and_state, id_with_state
from serve_app.openai_api.completions import Completion
from serve_app.openai_api.fields import ChatBody
from serve_app.sse import Decoder
from tests.openai_api.support import WEATHER, assistant, calling, refusing, text_of, user
from tests.support.provider import DROP, HANG, Script, answer, chunk, ending, event

COUNTS = {"prompt_tokens": 3, "completion_tokens": 7}


def test_an_answer_has_its_text_reasoning_and_usage(complete, provider):
    provider.play(Script([chunk(reasoning="hm"), "çığ ", "\u2028🌊 100%s", ending("length")]))
    reply = complete()
    [choice] = reply.choices
    assert (choice.message.role, choice.message.content) == ("assistant", "çığ \u2028🌊 100%s")
    assert (choice.message.reasoning_content, choice.finish_reason) == ("hm", "length")
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (3, 10)
    assert reply.model == "openai:mock"


@pytest.mark.parametrize(
    "steps",
    [
        ["one ", chunk("two", "stop"), event({"choices": [], "usage": COUNTS})],
        ["one", " ", chunk([{"type": "text", "text": "two"}], reasoning="."), ending()],
        [event({"choices": [{"delta": {"content": "one two"}}], "usage": COUNTS}), ending()],
    ],
)
def test_awkward_replies_come_out_plain(complete, provider, steps):
    provider.play(Script(steps))
    reply = complete()
    assert (reply.choices[0].message.content, reply.usage.completion_tokens) == ("one two", 7)


def test_usage_is_neither_made_up_nor_streamed_unasked(create, provider):
    assert all(each.choices and not each.usage for each in create(stream=True))
    provider.play(answer("Hi", usage=None))
    assert create().usage is None


def test_turns_and_settings_reach_the_model(create, provider):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    turns = [{"role": "developer", "content": "Be brief."}, user(parts), assistant("3"), user("4")]
    create(messages=turns, temperature=0, top_p=0.5, max_completion_tokens=9, stop="END")
    body = provider.calls[0].body
    assert body["messages"] == [
        {"role": "system", "content": "Be brief."},
        user("one\ntwo"),
        *turns[2:],
    ]
    settings = [body[name] for name in ("temperature", "top_p", "max_tokens", "stop")]
    assert settings == [0, 0.5, 9, ["END"]]


def test_neutral_values_pass_and_go_no_further(create, provider):
    neutral = {"n": 1, "top_p": 1, "presence_penalty": 0.0, "frequency_penalty": 0, "user": "ann"}
    more = {"logprobs": False, "logit_bias": {}, "seed": None, "store": False, "tools": []}
    assert create(**neutral, **more).choices[0].message.content == "Hello, world"
    assert not provider.calls[0].body.keys() & (neutral | more)


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
REFUSED = [
    ("n", {"n": 2}),
    ("seed", {"seed": 0}),
    ("logprobs", {"logprobs": True}),
    ("presence_penalty", {"presence_penalty": 0.5}),
    ("reasoning_effort", {"reasoning_effort": "high"}),
    ("tempreature", {"tempreature": 1}),
    ("temperature", {"temperature": -1}),
    ("max_tokens", {"max_tokens": 10**30}),
    ("messages", {"messages": []}),
    ("messages[0]", {"messages": ["Hi"]}),
    ("messages[0]", {"messages": [{"role": "tool", "content": "9"}]}),
    ("messages[0].role", {"messages": [{"role": "function", "content": "9"}]}),
    ("messages[0].content", {"messages": [user(7)]}),
    ("messages[0].content[0]", {"messages": [user([IMAGE])]}),
    ("tools[0].type", {"tools": [{"type": "custom", "custom": {"name": "x"}}]}),
    ("tools[0].function.name", {"tools": [{"function": {"name": "a b"}}]}),
    ("tool_choice", {"tool_choice": "required"}),
    ("tool_choice", {"tools": [WEATHER], "tool_choice": {"type": "function", "function": {}}}),
    ("response_format.json_schema", {"response_format": {"type": "json_schema"}}),
    ("tool_choice", {"model": "agent", "tools": [WEATHER], "tool_choice": "required"}),
    ("tool_choice", {"model": "graph-rag/kiln", "tools": [WEATHER], "tool_choice": WEATHER}),
    ("response_format", {"model": "graph-rag/kiln", "response_format": {"type": "json_object"}}),
    ("messages", {"model": "document-rag/kiln", "messages": [user("Hi"), assistant("Hi")]}),
    ("messages", {"model": "document-rag/kiln", "messages": [user(" ")]}),
]


@pytest.mark.parametrize(("param", "fields"), REFUSED, ids=[param for param, _ in REFUSED])
def test_what_cannot_be_honoured_is_refused_by_name(create, provider, param, fields):
    with pytest.raises(openai.BadRequestError) as refused:
        create(stream=True, extra_body=fields)
    assert (refused.value.param, refused.value.type) == (param, "invalid_request_error")
    assert refused.value.body["message"].startswith(f"{param}: ")
    assert not provider.calls


@pytest.mark.parametrize("content", [b"{", b"[]"])
def test_a_body_that_is_no_object_is_refused_in_the_same_format(client, content):
    with pytest.raises(openai.BadRequestError) as refused:
        client.post("/chat/completions", cast_to=object, content=content)
    assert refused.value.code == "invalid_request"


def test_tools_make_a_round_trip_with_the_providers_state(complete, provider):
    signature = {"google": {"thought_signature": "sig"}}
    provider.play(calling("Oslo", "Rome", extra_content=signature))
    [choice] = complete(tools=[WEATHER]).choices
    calls = choice.message.tool_calls
    assert choice.finish_reason == "tool_calls"
    assert [json.loads(call.function.arguments)["city"] for call in calls] == ["Oslo", "Rome"]
    assert provider.calls[0].body["tools"] == [WEATHER]

    results = [{"role": "tool", "tool_call_id": call.id, "content": "rain"} for call in calls]
    complete(tools=[WEATHER], messages=[user("Hi"), choice.message.model_dump(), *results])
    _, asked, *told = provider.calls[1].body["messages"]
    assert [call["id"] for call in asked["tool_calls"]] == ["c0", "c1"]
    assert [turn["tool_call_id"] for turn in told] == ["c0", "c1"]
    assert asked["tool_calls"][0]["extra_content"] == signature


NAMED = {"type": "function", "function": {"name": "weather"}}
ALLOWED = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [NAMED]}}


@pytest.mark.parametrize("choice", [NAMED, ALLOWED])
def test_one_call_of_one_tool_can_be_demanded(complete, provider, choice):
    provider.play(calling("Oslo", "Rome"))
    tools = [{"type": "function", "function": {"name": "other"}}, WEATHER]
    reply = complete(tools=tools, tool_choice=choice, parallel_tool_calls=False)
    assert len(reply.choices[0].message.tool_calls) == 1
    body = provider.calls[0].body
    assert (body["tools"], body["tool_choice"]) == ([WEATHER], "required")


def test_a_schema_and_its_strictness_reach_the_model(client, create, provider):
    class City(pydantic.BaseModel):
        name: str

    provider.play(answer('{"name":', '"Oslo"}'))
    reply = client.chat.completions.parse(
        **create.keywords, response_format=City, tools=[openai.pydantic_function_tool(City)]
    )
    assert reply.choices[0].message.parsed == City(name="Oslo")
    create(response_format={"type": "json_object"})
    strict, loose = (call.body["response_format"]["json_schema"] for call in provider.calls)
    assert (strict["strict"], strict["schema"]["required"]) == (True, ["name"])
    assert provider.calls[0].body["tools"][0]["function"]["strict"] is True
    assert loose == {"name": "answer", "schema": {"type": "object"}}


@pytest.mark.parametrize("model", ["mock", "document-rag/kiln"])
def test_a_providers_refusal_has_its_true_status(complete, provider, model):
    provider.play(refusing(429, **{"retry-after": "7"}))
    with pytest.raises(openai.RateLimitError) as refused:
        complete(model=model)
    assert refused.value.code == "rate_limit_exceeded"


def test_the_sdk_does_not_retry_what_cannot_succeed(client, create, provider):
    provider.play(refusing(401))
    with pytest.raises(openai.InternalServerError):
        client.with_options(max_retries=2).chat.completions.create(**create.keywords)
    assert len(provider.calls) == 1


def test_a_fallback_is_named(complete, provider):
    provider.play(lambda call: refusing(500) if call.body["model"] == "shaky" else answer("Hi"))
    assert complete(model="flaky").model == "mock"


@pytest.mark.parametrize("end", [[], [0.02, DROP], [event({"error": {"message": "died"}})]])
def test_a_failure_midway_raises_after_the_text(create, provider, end):
    provider.play(Script(["one ", *end]))
    chunks = []
    with pytest.raises(openai.APIError) as failed:
        chunks.extend(create(stream=True))
    assert failed.value.type == "server_error"
    assert text_of(chunks) == "one "
    assert not any(each.choices[0].finish_reason for each in chunks)
    with pytest.raises(openai.InternalServerError):
        create()


@pytest.mark.parametrize("model", ["mock", "graph-rag/kiln"])
def test_text_arrives_at_once_and_leaving_closes_the_provider(create, provider, model):
    provider.play(Script(["one", HANG]))
    with create(model=model, stream=True) as stream:
        assert text_of([next(stream), next(stream)]) == "one"
    deadline = time.monotonic() + 5
    while not provider.calls[0].closed_at:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_silent_model_is_covered_by_keep_alives(client, create, provider):
    provider.play(Script([HANG]))
    streaming = client.chat.completions.with_streaming_response
    with streaming.create(**create.keywords, stream=True) as response:
        assert next(response.iter_lines()) == ": keep-alive"


@given(st.text(), st.lists(st.builds(Text, st.text()) | st.builds(Reasoning, st.text())))
def test_chunks_are_json_whatever_the_text(model, pieces):
    wire = Completion(ChatBody.checked({"messages": [user("Hi")]}), "1", model, None)
    data = b"".join(map(wire.chunk, [Started("m"), *pieces, Done()]))
    *events, last = Decoder().feed(data)
    chunks = list(map(json.loads, events))
    assert last == b"[DONE]"
    assert {chunk["model"] for chunk in chunks} == {model}
    assert [chunk["choices"][0]["delta"] for chunk in chunks[1:-1]] == [
        {"content" if type(piece) is Text else "reasoning_content": piece.text} for piece in pieces
    ]


@given(st.text(min_size=1, max_size=8), st.none() | st.text())
def test_an_id_carries_any_state(call_id, state):
    assert id_and_state(id_with_state(ToolCall(call_id, "f", "{}", state))) == (call_id, state)


def test_prose_is_no_answer_to_a_demand_for_a_call(complete):
    with pytest.raises(openai.APIError, match="called no tool, though tool_choice"):
        complete(tools=[WEATHER], tool_choice="required")
