import asyncio

import pytest

from serve_app.config import Config, ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Done, Started, Text
from serve_app.llm import pacing
from serve_app.llm.providers import access_to
from serve_app.requests import Caller, LlmRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.provider import Script, answer, ending, event
from tests.support.wire import all_of

HELLO = LlmRequest(prompt="Hello")


@pytest.fixture
async def llm(provider, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "sk-secret")
    config = Config.checked(provider.settings(api_key_variable="MOCK_KEY", token_timeout=1))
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


def test_the_openai_key_goes_to_no_other_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    assert access_to(ModelConfig(id="openai:a")).key == "sk-real"
    assert access_to(ModelConfig(id="openai:a", base_url="http://127.0.0.1:1/v1")).key is None


def test_a_missing_key_is_named():
    with pytest.raises(SetupError, match="set OPENAI_API_KEY"):
        access_to(ModelConfig(id="openai:a"))
