import asyncio
import time
from contextlib import AsyncExitStack, aclosing

import pytest

from serve_app.errors import HeadwaterError
from serve_app.quota import lag, overload
from serve_app.quota.lag import LoopLag
from serve_app.quota.meter import Meter
from serve_app.quota.overload import GRACE_SECONDS, MEMORY_SECONDS, STEP, TRICKLE, Gate
from serve_app.quota.settings import OverloadConfig
from tests.quota.support import ask, fetch, opened
from tests.support.provider import Script, ending
from tests.support.wire import all_of, text_of, until

LATE, STRAINED, MIDDLING = 1.0, OverloadConfig().max_lag * 0.9, OverloadConfig().max_lag * 0.3


class Load:
    """A gate whose lag and clock the test sets."""

    def __init__(self, **settings):
        self.lag, self.now = 0.0, asyncio.get_running_loop().time()
        self.gate = Gate("llm", OverloadConfig(**settings), lambda: self.lag)

    async def offer(self, streams):
        """How many were admitted."""
        entering = (self.gate.enter() for _ in range(streams))
        outcomes = await asyncio.gather(*entering, return_exceptions=True)
        assert all(each is None or isinstance(each, HeadwaterError) for each in outcomes)
        return outcomes.count(None)

    def after(self, seconds, lag):
        self.now, self.lag = max(self.now, asyncio.get_running_loop().time()) + seconds, lag
        self.gate.judge(self.now)

    def leave(self, streams):
        for _ in range(streams):
            self.gate.leave()


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(overload, "TICK_SECONDS", 0.001)


async def test_no_count_of_streams_is_refused_without_lag():
    assert await Load().offer(3000) == 3000


async def test_few_streams_are_never_refused_and_start_no_timer():
    load = Load()
    assert await load.offer(31) == 31
    load.after(10, LATE)
    assert await load.offer(1) == 1
    assert not load.gate._timer


async def test_a_burst_on_an_idle_server_is_served_despite_its_own_lag():
    load = Load()
    load.lag = LATE
    assert await load.offer(300) == 300


async def test_a_long_burst_is_cut_off_once_lag_shows(monkeypatch):
    monkeypatch.setattr(overload, "GRACE_SECONDS", 0)
    gate = Gate("llm", OverloadConfig(), lambda: LATE * (gate.open > 500))
    await asyncio.gather(*(gate.enter() for _ in range(3000)), return_exceptions=True)
    assert 500 < gate.open <= 500 + STEP


async def test_lag_sets_a_ceiling_that_calm_lifts_and_time_forgets():
    load = Load()
    await load.offer(1000)
    load.gate.close()
    load.after(GRACE_SECONDS, LATE)
    assert await load.offer(1) == 0
    load.leave(200)
    load.after(0.1, MIDDLING)
    admitted = []
    for _ in range(6):
        admitted.append(await load.offer(100))
        load.after(0.1, MIDDLING)
    assert admitted == [TRICKLE] * 4 + [50 - 4 * TRICKLE, 0]
    load.after(0.1, 0.0)
    assert 0 < await load.offer(100) < 20
    load.after(0.1, MIDDLING)
    load.after(MEMORY_SECONDS + 1, MIDDLING)
    assert await load.offer(STEP) == STEP


async def test_short_streams_regain_their_rate_after_lag_while_the_demand_lasts():
    load = Load()
    await load.offer(100)
    load.gate.close()
    load.after(GRACE_SECONDS, LATE)
    for _ in range(200):
        load.after(0.05, 0.0)
        load.leave(admitted := await load.offer(60))
    assert admitted == 60


@pytest.mark.parametrize(("growth", "is_refused"), [(10, False), (30, True)])
async def test_less_lag_counts_while_streams_pile_up_fast(growth, is_refused):
    load = Load()
    await load.offer(64)
    load.gate.close()
    for _ in range(3):
        load.after(GRACE_SECONDS, 0.0)
        await load.offer(growth)
    load.after(0.05, STRAINED)
    assert await load.offer(1) == (not is_refused)


async def test_a_crowd_is_told_to_come_back_over_many_seconds():
    load = Load()
    await load.offer(100)
    load.gate.close()
    load.after(GRACE_SECONDS, LATE)
    crowd = await asyncio.gather(*(load.gate.enter() for _ in range(2000)), return_exceptions=True)
    assert crowd[0].retry_after == 1
    assert 5 < crowd[-1].retry_after <= 11


async def test_refusing_can_be_switched_off():
    load = Load(max_lag=None)
    await load.offer(1000)
    load.after(10, LATE)
    assert await load.offer(1000) == 1000


async def test_a_caller_who_leaves_the_queue_takes_no_place():
    gate = Load().gate
    entering = [asyncio.create_task(gate.enter()) for _ in range(1000)]
    await asyncio.sleep(0)
    left = sum(task.cancel() for task in entering[-300:])
    await asyncio.wait(entering)
    assert left
    assert gate.open == 1000 - left


async def test_lasting_lateness_is_lag_and_one_stall_is_not(monkeypatch):
    monkeypatch.setattr(lag, "PROBE_SECONDS", 0.001)
    probe, seen = LoopLag(), []
    assert probe.seconds == 0
    time.sleep(0.3)
    for _ in range(10):
        await asyncio.sleep(0.001)
        seen.append(probe.seconds)
    assert max(seen) < 0.25
    for _ in range(3 * lag.SAMPLES):
        time.sleep(0.01)
        await asyncio.sleep(0)
    assert probe.seconds > 0.005
    await until(lambda: not probe._timer)  # nobody has read it
    assert probe.seconds == 0
    probe.close()


async def test_a_late_server_says_503_and_finishes_what_it_has(start, provider, monkeypatch):
    def held_back():
        yield "First"
        while late:
            yield 0.005
        yield from (" last", ending())

    late = [LATE]
    monkeypatch.setattr(overload, "GRACE_SECONDS", 0)
    monkeypatch.setattr(Meter, "_lag", lambda *_: sum(late))
    url = start(limits={"overload": {"min_streams": 2}}).url
    provider.play(lambda _: Script(held_back()))
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(aclosing(await opened(url, {}))) for _ in "ab"]
        for path in ("/api/v1/text-completion", "/api/v1/flow/default/service/text-completion"):
            status, wait, reply = await ask(url, {}, path=path, streaming=True)
            assert (status, wait, reply["error"]["retryable"]) == (503, "1", True)
        assert (await fetch("GET", f"{url}/api/v1/status", {}))[0] == 200
        assert len(provider.calls) == 2
        late.clear()
        assert [text_of(await all_of(stream)) for stream in streams] == [" last"] * 2
    assert (await ask(url, {}))[0] == 200
