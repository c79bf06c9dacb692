import asyncio

import pytest

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Started, Text
from serve_app.llm import pacing
from serve_app.requests import Caller, LlmRequest, PromptRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.provider import Script, answer, ending, event
from tests.support.wire import all_of

HELLO = LlmRequest(prompt="Hello")


@pytest.fixture
async def llm(provider, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "sk-secret")
    config = Config.checked(
        provider.settings(api_key_variable="MOCK_KEY", token_timeout=1, retries=0)
    )
    async with in_process(config, "llm") as services:
        yield lambda request=HELLO: services["llm"](request, Caller())


async def test_events_name_the_model_first_and_last(llm, provider):
    provider.play(answer("Hi"))
    assert await all_of(llm()) == [Started("mock"), Text("Hi"), Done("stop", "mock", 3, 7)]


async def test_only_what_was_set_is_sent(llm, provider):
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    await collect(llm())
    await collect(llm(LlmRequest(system="s", messages=turns, temperature=0, max_tokens=5)))
    plain, tuned = provider.calls
    assert set(plain.body) == {"model", "messages", "stream", "stream_options"}
    assert tuned.body["messages"] == [{"role": "system", "content": "s"}, *turns]
    assert (tuned.body["temperature"], tuned.body["max_tokens"]) == (0, 5)
    assert tuned.headers["authorization"] == "Bearer sk-secret"


@pytest.mark.parametrize(
    ("status", "code", "retryable"),
    [
        (400, "invalid-request", False),
        (401, "provider", False),
        (307, "provider", False),
        (429, "rate-limited", True),
        (503, "provider", True),
    ],
)
async def test_a_refusal_gives_its_cause_without_the_key(llm, provider, status, code, retryable):
    body = b'{"error": {"message": "no luck with sk-secret"}}'
    provider.play(Script([body], status, {"location": provider.url}))
    with pytest.raises(HeadwaterError) as caught:
        await collect(llm())
    assert (caught.value.code, caught.value.retryable) == (code, retryable)
    assert caught.value.message == f"openai:mock: status {status}: no luck with [key]"


async def test_an_error_does_not_wait_for_the_provider_to_hang_up(llm, provider):
    provider.play(Script(["Half", event({"error": "engine died"}), 3600.0]))
    assert (await all_of(llm()))[-1].message == "openai:mock: engine died"


async def test_a_slow_reader_is_not_a_slow_model(llm, provider):
    provider.play(Script(["a", 0.05, "b", ending()]))
    events = llm()
    assert [await anext(events), await anext(events)] == [Started("mock"), Text("a")]
    await asyncio.sleep(1.1)
    assert (await collect(events)).text == "b"


async def test_under_load_tokens_gather_and_none_is_lost(llm, provider, monkeypatch):
    monkeypatch.setattr(pacing, "IDLE_STREAMS", 1)
    monkeypatch.setattr(pacing, "PAUSE_PER_STREAM", 1)
    tokens = [f"{n} " for n in range(60)]
    provider.play(answer(*tokens, gap=0.005))
    for events in await asyncio.gather(*(all_of(llm()) for _ in range(5))):
        assert "".join(event.text for event in events[1:-1]) == "".join(tokens)
        assert len(events) < 30


async def test_a_leading_think_block_is_reasoning(llm, provider):
    provider.play(answer("<th", "ink>", "Hm.", "</think>\n\n", "Use ", "<think>"))
    reply = await collect(llm())
    assert (reply.reasoning, reply.text) == ("Hm.", "Use <think>")


async def test_a_request_gets_its_own_model_or_its_services(provider, tmp_path):
    models = {name: {"id": f"openai:{name}", "base_url": provider.url} for name in "abc"}
    config = Config(model="a", models=models, service_models={"llm": "b"}, data=str(tmp_path))
    question = PromptRequest(id="question", variables={"question": "Why?"})
    async with in_process(config, "prompt") as services:
        await collect(services["prompt"](question, Caller()))
        await collect(services["llm"](HELLO, Caller()))
        await collect(services["llm"](LlmRequest(prompt="Hi", model="c"), Caller()))
        [failed] = await all_of(services["llm"](LlmRequest(prompt="Hi", model="d"), Caller()))
    assert [call.body["model"] for call in provider.calls] == ["a", "b", "c"]
    assert failed.message == "unknown model 'd'; this server has a, b, c"
