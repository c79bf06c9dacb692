"""Both ends of the trunk, with Ray's part played by plain calls in a seeded order."""

import asyncio
from contextlib import aclosing
from itertools import count
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from deployments.trunk import Link, Sender, receiving, sending
from deployments.trunk.wire import WINDOW_BYTES
from serve_app.events import Done, Result, Text
from serve_app.requests import Caller
from tests.support.wire import all_of, until

ACTOR = SimpleNamespace(__ray_call__=SimpleNamespace(remote=lambda f, *args: f(None, *args)))


class Handle:
    deployment_name = "echo"

    def __init__(self, service, random=None):
        self.service, self.random, self.sender, self.calls = service, random, Sender("a"), 0

    def options(self, **_):
        return self

    async def dawdle(self):
        for _ in range(self.random.randrange(6) if self.random else 0):
            await asyncio.sleep(0)

    async def remote(self, link, number, request, caller):
        self.calls += 1
        await self.dawdle()
        async for message in self.sender.carry(link, number, self.service(request)):
            await self.dawdle()
            yield message
        self.calls -= 1


def run(scenario):
    with patch.object(receiving, "_actor", lambda *_: ACTOR):
        asyncio.run(asyncio.wait_for(scenario, 20))


streams = st.tuples(st.lists(st.sampled_from([1, 900, 70_000]), max_size=8), st.integers(0, 9))


@given(st.lists(streams, min_size=1, max_size=6), st.integers().map(Random))
def test_each_reader_gets_its_own_events_in_order_and_nothing_is_left_open(plans, random):
    def expected(number):
        return [*(Text(f"{number}" * size) for size in plans[number][0]), Done(out_token=number)]

    async def service(number):
        for event in expected(number):
            await handle.dawdle()
            yield event

    async def read(link, number):
        await handle.dawdle()
        wanted = expected(number)[: plans[number][1] + 1]
        async with aclosing(link(number, Caller())) as events:
            assert [await anext(events) for _ in wanted] == wanted

    async def scenario():
        link = Link(handle)
        await asyncio.gather(*(read(link, number) for number in range(len(plans))))
        await until(lambda: not handle.calls and not sending._trunks)

    handle = Handle(service, random)
    run(scenario())


def test_a_sender_stays_within_one_window_of_its_reader():
    produced = count()

    async def service(_):
        while True:
            yield Text(f"{next(produced):01000}")

    async def scenario():
        async with aclosing(Link(Handle(service))(None, Caller())) as events:
            for number in range(500):
                assert int((await anext(events)).text) == number
            await asyncio.sleep(0.05)
            assert next(produced) <= 502 + WINDOW_BYTES // 1000

    run(scenario())


def test_an_event_that_cannot_be_sent_fails_its_own_stream_alone():
    async def service(value):
        yield Result(value)
        yield Done()

    async def scenario():
        link = Link(Handle(service))
        bad, good = await asyncio.gather(*(all_of(link(v, Caller())) for v in (object(), 10**30)))
        assert [event.code for event in bad] == ["internal"]
        assert good == [Result(10**30), Done()]

    run(scenario())
