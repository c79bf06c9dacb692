"""What the bridge promises about requests, on a real broker."""

import asyncio
import itertools
import signal
from contextlib import ExitStack

import pytest

from benchmarks.peers.trustgraph.stack import Broker
from tests.bus.support import Caller, any_broker, bridge, ended, new_pair, served, text_in
from tests.support.provider import HANG, Script, answer
from tests.support.wire import until

pytestmark = pytest.mark.integration
WORDS = [f"{number} " for number in range(100)]
HALF = Script(["Half", HANG])


@pytest.fixture(scope="module")
def url():
    with any_broker() as url:
        yield url


@pytest.fixture
def broker():
    """One that the test may stop, so always `pulsar-lite`."""
    with Broker() as broker:
        yield broker


@pytest.mark.parametrize("line", ["1.7", "2.11"])
async def test_many_streams_at_once_each_in_order(config, provider, url, line):
    def steps(call):
        yield call.prompt
        while len(provider.calls) < 40:
            yield 0.05
        yield from answer(*WORDS, gap=0.0).steps

    provider.play(lambda call: Script(steps(call)))
    pair = new_pair(line=line)
    async with bridge(config, url, pair) as status:
        await served(status)
        with Caller(url, pair) as caller:
            streams = {f"<{n}>": caller.send(f"<{n}>") for n in range(40)}
            for prompt, replies in streams.items():
                *chunks, last = await ended(replies)
                assert text_in(chunks) == "".join([prompt, *WORDS])
                assert (last["error"], last["out_token"]) == (None, 7)


async def test_a_malformed_request_gets_an_error_and_is_acknowledged(config, provider, url):
    causes = {
        b"{": "not JSON",
        b"\xff\xfe": "not JSON",
        b"[]": "JSON object",
        b"[" * 100_000: "levels deep",
        b'{"prompt": 7}': "prompt:",
        b'{"prompt": "a", "streaming": "yes"}': "streaming:",
    }
    pair = new_pair("persistent")
    with Caller(url, pair) as caller:
        async with bridge(config, url, pair) as status:
            await served(status)
            for data, cause in causes.items():
                [reply] = await ended(caller.send(data=data))
                assert cause in reply["error"]["message"]
            caller.producer.send(b'{"prompt": "no id"}')
            [reply] = await ended(caller.replies[None])
            assert "property id" in reply["error"]["message"]
            assert text_in(await ended(caller.send())) == "Hello, world"
        assert caller.unacknowledged() is None
    assert len(provider.calls) == 1


async def test_a_reply_too_large_for_the_broker_becomes_an_error(config, provider, url):
    provider.play(answer(*["x" * 2**18] * 24, gap=0.0))
    pair = new_pair()
    async with bridge(config, url, pair) as status:
        await served(status)
        with Caller(url, pair) as caller:
            [reply] = await ended(caller.send(streaming=False))
    assert "too large" in reply["error"]["message"]


async def test_past_the_bound_a_request_waits_if_its_topic_keeps_it(config, provider, url):
    provider.play(answer("a", 1.0, "b"))
    lossy, keeping = new_pair(), new_pair("persistent")
    async with bridge(config, url, lossy, keeping, max_requests=2) as status:
        await served(status)
        with Caller(url, lossy) as hasty, Caller(url, keeping) as patient:
            streams = [patient.send() for _ in range(3)]
            await until(lambda: sum(map(bool, streams)) == 2)
            [refusal] = await ended(hasty.send())
            assert refusal["error"]["type"] == "too-many-requests"
            assert len(provider.calls) == 2
            assert [text_in(await ended(replies)) for replies in streams] == ["ab"] * 3


@pytest.mark.parametrize("requests", ["non-persistent", "persistent"])
async def test_stopping_lets_open_requests_finish(config, provider, url, requests):
    provider.play(answer("a", 1.0, "b"))
    pair = new_pair(requests)
    with Caller(url, pair) as caller:
        async with bridge(config, url, pair) as status:
            await served(status)
            replies = caller.send()
            await until(lambda: replies)
            late = []
            asyncio.get_running_loop().call_later(0.2, lambda: late.append(caller.send("Late.")))
        assert text_in(await ended(replies)) == "ab"
        assert (late, len(provider.calls)) == ([[]], 1)
        if requests == "persistent":
            async with bridge(config, url, pair):
                assert text_in(await ended(late[0])) == "ab"
            assert len(replies) == 3


async def test_a_redelivery_is_answered_only_if_nothing_was_sent(config, provider, url):
    provider.play(lambda call: HALF if "begun" in call.prompt else Script([HANG]))
    pair = new_pair("persistent")
    with Caller(url, pair) as caller:
        async with bridge(config, url, pair, grace=0) as status:
            await served(status)
            begun, silent = caller.send("begun"), caller.send("silent")
            await until(lambda: begun and len(provider.calls) == 2)
        provider.play(answer("Whole"))
        async with bridge(config, url, pair):
            half, ending = await ended(begun)
            assert text_in(await ended(silent)) == "Whole"
        assert half["response"] == "Half"
        assert "interrupted" in ending["error"]["message"]
        assert caller.unacknowledged() is None
    assert len(provider.calls) == 3


async def test_a_broker_that_starts_late_is_served_and_logged_once(config, broker, caplog):
    broker.kill()
    pairs = [new_pair(), new_pair()]
    async with bridge(config, broker.url, *pairs) as status:
        await until(lambda: caplog.records)
        await asyncio.sleep(1)
        assert not status.serving
        broker.start()
        await served(status)
        with Caller(broker.url, pairs[0]) as caller:
            assert text_in(await ended(caller.send())) == "Hello, world"
    down, back = caplog.messages
    assert "trying again" in down
    assert "serving" in back


@pytest.mark.parametrize("requests", ["non-persistent", "persistent"])
async def test_a_restart_of_the_broker_ends_a_stream_with_an_error(
    config, provider, broker, requests
):
    provider.play(HALF)
    pair = new_pair(requests, responses="persistent")
    with Caller(broker.url, pair) as caller:
        async with bridge(config, broker.url, pair) as status:
            await served(status)
            replies = caller.send()
            await until(lambda: replies)
            broker.kill()
            await until(lambda: provider.calls[0].closed_at, 2)
            provider.play(answer("Whole"))
            broker.start()
            await served(status)
            *before, ending = await ended(replies)
            assert {reply["response"] for reply in before} == {"Half"}
            assert "interrupted" in ending["error"]["message"]
            assert text_in(await ended(caller.send())) == "Whole"


async def test_a_frozen_broker_holds_the_model_back_and_then_stops_it(config, provider, broker):
    provider.play(Script(itertools.chain(["First", 0.5], itertools.cycle(["x" * 1000, 0.0]))))
    pair = new_pair()
    with Caller(broker.url, pair) as caller, ExitStack() as stack:
        async with bridge(config, broker.url, pair, send_timeout=1) as status:
            await served(status)
            replies = caller.send()
            await until(lambda: replies)
            broker.process.send_signal(signal.SIGSTOP)
            stack.callback(broker.process.send_signal, signal.SIGCONT)
            await until(lambda: provider.calls[0].closed_at)
            stack.close()
            *chunks, ending = await ended(replies)
    assert len(chunks) <= 17
    assert "interrupted" in ending["error"]["message"]
