"""Both ends of the trunk, with Ray's part played by plain calls in a seeded order."""

import asyncio
import time
from contextlib import aclosing, suppress
from functools import cached_property
from itertools import count, permutations
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deployments.trunk import Link, Sender, handing_over, notes, receiving, sending, silence
from deployments.trunk.wire import WINDOW_BYTES
from serve_app.events import Action, Done, Failed, Result, Text
from serve_app.requests import AgentRequest, Caller, DeleteRequest
from tests.support.wire import all_of, until

GONE = Failed("unavailable", "the echo service went away", retryable=True)


class Handle:
    deployment_name = "echo"

    def __init__(self, service, random=None, replicas=None):
        self.random, self.calls, self.made = random, set(), 0
        self.service, self.replicas = lambda request, _: service(request), replicas

    @cached_property
    def sender(self):
        return Sender("127.0.0.1", self.service, self.replicas, lambda: 0.25)

    def options(self, **_):
        return self

    async def dawdle(self):
        for _ in range(self.random.randrange(6) if self.random else 0):
            await asyncio.sleep(0)

    def remote(self, *arguments):
        self.made += 1
        return Call(self, self.messages(*arguments))

    async def messages(self, link, number, start):
        await self.dawdle()
        carried = self.sender.carry(link, number, start)
        async with aclosing(carried):
            async for message in carried:
                await self.dawdle()
                yield message


class Call:
    """Runs ahead of its reader, as a Serve call does."""

    def __init__(self, handle, messages):
        self.queue, self.cut_off = asyncio.Queue(), False
        self.task = asyncio.create_task(self.run(messages))
        self.cancel = self.task.cancel
        handle.calls.add(self)
        self.task.add_done_callback(lambda _: handle.calls.remove(self))

    async def run(self, messages):
        async with aclosing(messages):
            async for message in messages:
                if not self.cut_off:
                    self.queue.put_nowait(message)
        if not self.cut_off:
            self.queue.put_nowait(StopAsyncIteration())

    def die(self):
        self.cancel()
        self.queue.put_nowait(ConnectionError())

    def vanish(self):
        self.cut_off = True
        self.cancel()

    def __aiter__(self):
        return self

    async def __anext__(self):
        if isinstance(message := await self.queue.get(), Exception):
            raise message
        return message


def run(scenario):
    asyncio.run(asyncio.wait_for(scenario, 20))


streams = st.tuples(st.lists(st.sampled_from([1, 900, 70_000]), max_size=8), st.integers(0, 9))


@given(
    st.lists(streams, min_size=1, max_size=6),
    st.integers().map(Random),
    st.sampled_from([None, 1]),
    st.booleans(),
)
def test_each_reader_gets_its_own_events_in_order_and_nothing_is_left_open(
    plans, random, replicas, handed_over
):
    def expected(number):
        return [*(Text(f"{number}" * size) for size in plans[number][0]), Done(out_token=number)]

    async def service(number):
        for event in expected(number):
            await handle.dawdle()
            yield event

    async def read(link, number):
        for _ in range(random.randrange(12)):
            await handle.dawdle()
        wanted = expected(number)[: plans[number][1] + 1]
        async with aclosing(link(number, Caller())) as events:
            assert [await anext(events) for _ in wanted] == wanted

    async def scenario():
        link = Link(front, {"back": Link(handle)}) if handed_over else Link(handle)
        await asyncio.gather(*(read(link, number) for number in range(len(plans))))
        await until(lambda: not (handle.calls or front.calls or handle.sender.trunks))

    handle = Handle(service, random, replicas)
    front = Handle(lambda number: handing_over("back", None)(number, Caller()), random, replicas)
    with (
        patch.multiple(sending, BEAT_SECONDS=0.002, TICKET_SECONDS=0.002),
        patch.multiple(notes, BEAT_SECONDS=0.002, UNHURRIED_SECONDS=0.001),
    ):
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


@pytest.fixture
def quick_beats(monkeypatch):
    for end in (sending, silence, notes):
        monkeypatch.setattr(end, "BEAT_SECONDS", 0.01)


@pytest.mark.parametrize("lose", [Call.die, Call.vanish])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_lost_replica_has_only_its_silent_requests_repeated(quick_beats, lose, order):
    requests = ["spoke", "silent", DeleteRequest(collection="a", document_id=None)]
    runs, lost = [], asyncio.Event()

    async def service(request):
        runs.append(request)
        if request == "spoke":
            yield Text("First")
        if not lost.is_set():
            await asyncio.Future()
        yield Done()

    async def scenario():
        link = Link(handle := Handle(service))
        reading = {n: asyncio.create_task(all_of(link(requests[n], Caller()))) for n in order}
        await until(lambda: len(runs) == 3)
        await asyncio.sleep(0.02)
        lost.set()
        for call in handle.calls:
            lose(call)
        spoke, silent, delete = [await reading[n] for n in range(3)]
        assert (spoke, silent, delete) == ([Text("First"), GONE], [Done()], [GONE])
        assert runs[3:] == ["silent"]
        await until(lambda: not (link._calls or link.open_streams))

    run(scenario())


def test_a_quiet_stream_is_not_taken_for_a_lost_one(quick_beats):
    async def service(_):
        yield Text("First")
        time.sleep(0.2)
        await asyncio.sleep(0.5)
        yield Done()

    async def scenario():
        assert await all_of(Link(Handle(service))(None, Caller())) == [Text("First"), Done()]

    run(scenario())


def test_a_request_that_kills_its_replicas_is_given_up():
    runs = count()

    async def service(_):
        next(runs)
        for call in handle.calls:
            call.die()
        await asyncio.Future()
        yield

    async def scenario():
        assert await all_of(Link(handle)(None, Caller())) == [GONE]
        assert next(runs) == 1 + receiving.RETRIES

    handle = Handle(service)
    run(scenario())


def test_an_agent_does_not_act_until_its_action_is_read():
    acted = count()

    async def service(_):
        if not next(attempts):
            for call in handle.calls:
                call.cut_off = True
                asyncio.get_running_loop().call_later(0.05, call.die)
        yield Action("pay", {})
        next(acted)
        yield Done()

    async def scenario():
        events = await all_of(Link(handle)(AgentRequest(question="Pay"), Caller()))
        assert (events, next(acted)) == ([Action("pay", {}), Done()], 1)

    handle, attempts = Handle(service), count()
    run(scenario())


def test_a_rider_whose_ticket_is_late_keeps_its_stream(quick_beats):
    class Slow(Handle):
        async def messages(self, link, number, start):
            async for message in super().messages(link, number, start):
                await asyncio.sleep(0.2 if number else 0)
                yield message

    async def service(_):
        yield Text("First")
        await asyncio.sleep(0.3)
        yield Done()

    async def scenario():
        link = Link(Slow(service))
        both = await asyncio.gather(*(all_of(link(None, Caller())) for _ in range(2)))
        assert both == [[Text("First"), Done()]] * 2

    run(scenario())


@pytest.mark.parametrize(("delay", "calls"), [(0.15, 1), (60, 2)])
def test_a_call_is_made_again_if_it_is_never_taken_but_not_if_it_is_slow(quick_beats, delay, calls):
    class Slow(Handle):
        async def messages(self, *arguments):
            await asyncio.sleep(0 if next(made) else delay)
            async for message in super().messages(*arguments):
                yield message

    async def service(_):
        yield Done()

    async def scenario():
        assert await all_of(Link(Slow(service))(None, Caller())) == [Done()]
        assert next(made) == calls

    made = count()
    run(scenario())


async def echo(request):
    yield Text(str(request))
    yield Done()


@pytest.mark.parametrize(("replicas", "calls"), [(1, 1), (2, 5), (None, 5)])
def test_requests_skip_the_router_only_while_every_replica_is_known(replicas, calls):
    async def scenario():
        link = Link(handle)
        for number in range(5):
            assert await all_of(link(number, Caller())) == [Text(str(number)), Done()]
        assert handle.made == calls

    handle = Handle(echo, replicas=replicas)
    run(scenario())


def test_a_replica_that_serve_no_longer_routes_to_gets_no_more_requests(monkeypatch):
    async def scenario():
        link = Link(handle)
        await all_of(link(1, Caller()))
        await asyncio.sleep(0.03)
        await all_of(link(2, Caller()))
        assert handle.made == 2

    monkeypatch.setattr(receiving, "TICKET_SECONDS", 0.02)
    handle = Handle(echo, replicas=1)
    run(scenario())


def test_a_request_whose_note_is_lost_goes_by_the_router():
    async def gone(*address):
        await asyncio.sleep(0.01)
        raise ConnectionRefusedError

    async def scenario():
        link = Link(Handle(echo, replicas=1))
        with patch.object(asyncio, "open_connection", gone):
            for number in range(2):
                assert await all_of(link(number, Caller())) == [Text(str(number)), Done()]

    run(scenario())


@pytest.mark.parametrize("reachable", [True, False])
def test_a_stream_is_handed_over_only_to_a_reader_that_can_take_it(reachable):
    async def service(request):
        yield Text("found")
        async for event in handing_over("back", own_link)(request, Caller()):
            seen.append(event)
            yield event

    async def scenario():
        link = Link(Handle(service), {"back": Link(Handle(echo))} if reachable else {})
        assert await all_of(link(7, Caller())) == [Text("found"), Text("7"), Done()]
        await until(lambda: Done() in seen)
        assert seen == ([Done()] if reachable else [Text("7"), Done()])

    seen, own_link = [], Link(Handle(echo))
    run(scenario())


def test_a_link_knows_the_lag_of_the_replica_that_has_its_streams():
    async def scenario():
        link = Link(Handle(echo, replicas=1))
        async with aclosing(link(1, Caller())) as events:
            await anext(events)
            await until(lambda: link.lag == 0.25)
        assert link.lag == 0

    run(scenario())


async def quiet(_):
    yield Text("First")
    await asyncio.Future()


@pytest.mark.parametrize("replicas", [None, 1])
@pytest.mark.parametrize("ending", ["cancelled", "unreadable"])
def test_a_stream_that_ends_oddly_fails_at_once_beside_an_open_one(replicas, ending):
    async def odd():
        yield Text("First")
        if ending == "cancelled":  # as when a user's generator awaits a task that was cancelled
            raise asyncio.CancelledError
        yield Failed("made-up", "by a user's generator")

    async def scenario():
        link = Link(Handle(lambda is_odd: odd() if is_odd else quiet(None), replicas=replicas))
        async with aclosing(link(False, Caller())) as other:
            await anext(other)
            first, last = await asyncio.wait_for(all_of(link(True, Caller())), 5)
        assert (first, last.code) == (Text("First"), "internal")

    run(scenario())


def test_a_trunk_that_only_the_replica_still_holds_fails_no_later_request():
    async def scenario():
        link = Link(handle)
        async with aclosing(link("quiet", Caller())) as events:
            await anext(events)
            [carrier] = handle.calls
            carrier.cancel = lambda: None  # the replica is never told
            carrier.queue.put_nowait(ConnectionError())
            assert await all_of(events) == [GONE]
        for number in range(3):
            assert await all_of(link(number, Caller())) == [Text(str(number)), Done()]

    handle = Handle(lambda request: quiet(None) if request == "quiet" else echo(request))
    run(scenario())


def test_a_request_that_is_left_while_it_waits_for_a_replica_never_runs(quick_beats):
    class Absent(Handle):
        async def messages(self, *arguments):
            await back.wait()
            async for message in super().messages(*arguments):
                yield message

    async def scenario():
        link = Link(handle := Absent(lambda request: runs.append(request) or echo(request)))
        reading = asyncio.create_task(all_of(link("left", Caller())))
        await until(lambda: handle.calls)
        reading.cancel()
        await asyncio.sleep(0.05)
        back.set()
        await all_of(link("next", Caller()))
        assert runs == ["next"]

    runs, back = [], asyncio.Event()
    run(scenario())


def test_the_streams_of_a_reader_that_falls_silent_are_stopped(quick_beats, caplog):
    async def service(_):
        try:
            yield Text("First")
            await asyncio.Future()
        finally:
            next(stopped)

    async def scenario():
        link = Link(handle := Handle(service))
        with patch.object(Sender, "_deliver", lambda *_: None):  # and no call is cancelled
            both = await asyncio.gather(*(all_of(link(None, Caller(request_id=i))) for i in "ab"))
        assert both == [[Text("First"), GONE]] * 2
        assert (next(stopped), handle.sender.trunks) == (2, {})
        assert sorted(caplog.messages) == [f"echo went away with request {i}" for i in "ab"]

    stopped = count()
    run(scenario())


@pytest.mark.parametrize(("replicas", "calls"), [(1, 1), (None, 50)])
def test_a_burst_shares_the_first_ticket(replicas, calls):
    async def scenario():
        link = Link(handle)
        answers = await asyncio.gather(*(all_of(link(n, Caller())) for n in range(50)))
        assert answers == [[Text(str(n)), Done()] for n in range(50)]
        assert handle.made == calls

    handle = Handle(echo, replicas=replicas)
    run(scenario())


@pytest.mark.parametrize("knows_the_secret", [True, False])
def test_only_a_ticket_s_holder_can_post_and_its_hanging_up_is_told(knows_the_secret):
    async def scenario():
        box = notes.Letterbox("127.0.0.1", lambda *delivered: heard.append(delivered))
        host, port, secret = box.address
        reader, writer = await asyncio.open_connection(host, port)
        writer.write(secret if knows_the_secret else bytes(len(secret)))
        writer.write(notes._framed(("link", 7)) + notes._framed([(1, None)]))
        writer.write_eof()
        with suppress(ConnectionResetError):
            await reader.read()
        writer.close()

    heard = []
    run(scenario())
    assert heard == [("link", 7, [(1, None)]), ("link", 7, None)] * knows_the_secret


def test_a_slow_way_to_the_replica_and_back_is_lag():
    class Slow(Handle):
        async def dawdle(self):
            await asyncio.sleep(0.02)

    async def service(_):
        yield Text("First")
        await asyncio.Future()

    async def scenario():
        link = Link(Slow(service))
        link._handle.sender._lag = lambda: 0
        async with aclosing(link(1, Caller())) as events:
            await anext(events)
            assert link.lag == 0
            await until(lambda: link.lag > 0.015)

    run(scenario())


@pytest.mark.parametrize("is_busy", [True, False])
def test_only_later_tokens_of_a_busy_trunk_wait_for_a_batch(monkeypatch, is_busy):
    async def service(_):
        for text in ("first", "later"):
            await asyncio.sleep(0.01)
            yield Text(text)
        await asyncio.sleep(0.1)
        ended.append(True)
        yield Done()

    async def scenario():
        seen = [(event, bool(ended)) async for event in Link(Handle(service))(1, Caller())]
        assert seen == [(Text("first"), False), (Text("later"), is_busy), (Done(), True)]

    monkeypatch.setattr(sending, "BATCH_GAP_SECONDS", 60)
    monkeypatch.setattr(sending, "IDLE_STREAMS", 0 if is_busy else 1)
    ended = []
    run(scenario())
