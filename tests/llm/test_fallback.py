import asyncio
from types import SimpleNamespace

import pytest

from serve_app.config import Config, ModelConfig
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Failed, Started, Text
from serve_app.llm import attempts, health
from serve_app.llm.models import Model
from serve_app.llm.refusals import ProviderError
from serve_app.requests import Caller, LlmRequest
from serve_app.wiring import in_process
from tests.support.provider import DROP, HANG, Script, answer, chunk
from tests.support.wire import all_of, until

FINE = answer("Hi")


def refuse(status, wait=None):
    return Script([b'{"error": "no"}'], status, {} if wait is None else {"retry-after": str(wait)})


@pytest.fixture
def waits(monkeypatch):
    """The backoffs, recorded and not waited for."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(attempts, "asyncio", SimpleNamespace(sleep=sleep))
    return waits


@pytest.fixture
async def ask(provider):
    """Model a falls back to b, then c. Each plays its scripts in turn, and repeats the last."""
    models = {name: {"id": f"openai:{name}", "base_url": provider.url} for name in "abc"}
    models["a"]["fallback"] = ["b", "c"]
    models["hasty"] = models["a"] | {"first_token_timeout": 0.3}
    async with in_process(Config(model="a", models=models), "llm") as services:

        async def ask(model=None, fallback=True, **scripts):
            def play(call):
                left = scripts.get(call.body["model"], [FINE])
                return left.pop(0) if len(left) > 1 else left[0]

            provider.reset()
            provider.play(play)
            request = LlmRequest(prompt="Hello", model=model, fallback=fallback)
            events = await all_of(services["llm"](request, Caller()))
            return "".join(call.body["model"] for call in provider.calls), events

        yield ask


async def test_a_passing_failure_is_retried_after_growing_waits(ask, waits):
    tried, events = await ask(a=[refuse(503), refuse(429), FINE])
    assert (tried, events) == ("aaa", [Started("a"), Text("Hi"), Done("stop", "a", 3, 7)])
    assert 0.25 <= waits[0] <= 0.5 <= waits[1] <= 1


async def test_retry_after_is_honoured(ask, waits):
    assert (await ask(a=[refuse(429, 4), refuse(429, 10), FINE]))[0] == "aaa"
    assert 4 <= waits[0] < 5
    assert waits[1] == 10


@pytest.mark.parametrize("wait", [0, "Thu, 01 Jan 2026 00:00:00 GMT"])
async def test_a_retry_after_that_is_over_leaves_the_backoff(ask, waits, wait):
    assert (await ask(a=[refuse(503, wait), FINE]))[0] == "aa"
    assert waits[0] >= 0.25


async def test_a_stale_connection_is_replaced_even_without_fallback(waits):
    config = ModelConfig(id="openai:a", retries=0)
    route = attempts.Attempts([Model("a", config, None)], once=True)
    stale = ProviderError("provider", "no reply", True, 0)
    await route.recover(stale)
    assert waits == [0]
    with pytest.raises(HeadwaterError, match="no reply"):
        await route.recover(stale)


async def test_a_long_retry_after_falls_back_or_says_when_to_return(ask, waits):
    assert (await ask(a=[refuse(429, 90)]))[0] == "ab"
    assert (await ask())[0] == "b"
    tried, [failed] = await ask("c", c=[refuse(429, 90)])
    assert (tried, waits, failed.code, failed.retryable) == ("c", [], "rate-limited", True)
    assert failed.message.endswith("(try again in 90 s)")


async def test_the_model_that_answers_is_the_one_named(ask, waits):
    tried, events = await ask(a=[refuse(500)], b=[refuse(401)])
    assert (tried, events) == ("aaabc", [Started("c"), Text("Hi"), Done("stop", "c", 3, 7)])


@pytest.mark.parametrize("output", ["Half", chunk(reasoning="Hm")])
async def test_nothing_is_tried_again_after_output(ask, output):
    tried, events = await ask(a=[Script([output, 0.05, DROP])])
    assert (tried, len(events), type(events[-1])) == ("a", 3, Failed)


async def test_text_that_was_only_held_back_is_forgotten(ask, waits):
    tried, events = await ask(a=[Script(["<thi", 0.05, DROP]), FINE])
    assert (tried, events[:-1]) == ("aa", [Started("a"), Text("Hi")])


async def test_silence_falls_back_without_a_retry(ask, provider):
    assert (await ask("hasty", a=[Script([HANG])]))[0] == "ab"
    await until(lambda: provider.calls[0].closed_at)


async def test_when_all_fail_the_error_says_what_each_said(ask, waits):
    tried, [failed] = await ask(a=[refuse(401)], b=[refuse(400)], c=[refuse(429)])
    assert (tried, failed.code, failed.retryable) == ("abccc", "rate-limited", True)
    for name, status in zip("abc", (401, 400, 429), strict=True):
        assert f"[{name}] openai:{name}: status {status}: no" in failed.message


async def test_a_bad_request_goes_no_further_and_counts_against_nobody(ask):
    for _ in range(health.FAILURES_BEFORE_SKIPPING + 1):
        tried, [failed] = await ask(a=[refuse(400)])
        assert (tried, failed.code) == ("a", "invalid-request")


async def test_a_failing_model_is_skipped_for_a_while(ask, monkeypatch):
    now = 0
    monkeypatch.setattr(health, "monotonic", lambda: now)
    assert [(await ask(a=[refuse(401)]))[0] for _ in range(4)] == ["ab", "ab", "ab", "b"]
    now += health.SKIP_SECONDS
    assert [(await ask(a=[refuse(401)]))[0] for _ in range(2)] == ["ab", "b"]
    now += health.SKIP_SECONDS
    assert (await ask())[0] == "a"
    assert [(await ask(a=[refuse(401)]))[0] for _ in range(2)] == ["ab", "ab"]


def test_one_request_tests_a_model_for_all(monkeypatch):
    state = health.Health()
    monkeypatch.setattr(health, "monotonic", lambda: 0)
    for _ in range(health.FAILURES_BEFORE_SKIPPING):
        state.failed(None)
    monkeypatch.setattr(health, "monotonic", lambda: health.SKIP_SECONDS)
    assert [state.admits(), state.admits()] == [True, False]


async def test_a_skipped_model_is_tried_when_no_other_is_left(ask):
    await ask(a=[refuse(429, 90)])
    tried, events = await ask(b=[refuse(401)], c=[refuse(401)])
    assert (tried, events[-1].model) == ("bca", "a")


async def test_without_fallback_exactly_that_model_is_tried_once(ask):
    await ask(a=[refuse(429, 90)])
    tried, [failed] = await ask(fallback=False, a=[refuse(503)])
    assert (tried, failed.code) == ("a", "provider")


async def test_leaving_during_a_backoff_ends_it(ask, provider):
    asking = asyncio.create_task(ask(a=[refuse(429, 1)]))
    await until(lambda: provider.calls and provider.calls[0].closed_at)
    await asyncio.sleep(0.1)
    asking.cancel()
    await asyncio.sleep(1.1)
    assert asking.cancelled()
    assert len(provider.calls) == 1
