"""Whatever a topic is sent, each record gets one ending and a request beside them goes on.

The bridge and the services are real. The broker is a stand-in, behind the client's own interface.
"""

import asyncio
import json
from collections import defaultdict
from contextlib import AsyncExitStack, aclosing, nullcontext
from itertools import cycle
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.trustgraph.bus.answering import Answerer
from serve_app.trustgraph.bus.broker import Delivery
from serve_app.trustgraph.bus.ledger import InMemory
from serve_app.trustgraph.bus.records import BLANK_REPLIES
from serve_app.trustgraph.bus.settings import Topics
from serve_app.trustgraph.bus.station import Station
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.requests import KINDS
from serve_app.wiring import in_process
from tests.support import odd
from tests.support.wire import until

ENDS = ("end_of_stream", "end_of_dialog")
PATIENCE = 60


class Channel:
    def __init__(self):
        self.waiting, self.acknowledged = asyncio.Queue(), []
        self.replies = defaultdict(list)

    def deliver(self, request_id, record):
        data = record if isinstance(record, bytes) else json.dumps(record).encode()
        self.waiting.put_nowait(Delivery(request_id, data, str(request_id), None))

    async def deliveries(self):
        while delivery := await self.waiting.get():
            yield delivery

    def outbox(self, request_id):
        async def send(data):
            self.replies[request_id].append(json.loads(data))

        return SimpleNamespace(send=send, send_last=send)

    async def acknowledge(self, delivery):
        self.acknowledged.append(delivery.request_id)

    async def stop_receiving(self):
        self.waiting.put_nowait(None)

    async def watch(self):
        await asyncio.Future()


async def deliver_among_a_good_request(edge, provider, line, kind, records):
    held, problems, slots = odd.HeldAnswer(provider), [], asyncio.Semaphore(100)
    channels, stations = {}, []
    for name in {"text-completion", kind}:
        [route] = Topics(line=line, service=name).routes()
        channel = channels[name] = Channel()
        stations.append(
            Station(
                route,
                lambda channel=channel: nullcontext(channel),
                Answerer(route, edge, InMemory()),
                slots,
                lambda route, problem: problem and problems.append(problem),
            )
        )
    good, channel = channels["text-completion"], channels[kind]
    good.deliver("good", {"prompt": held.PROMPT, "streaming": True})
    await until(lambda: good.replies["good"])

    sent = {None: records[0]} | {str(number): each for number, each in enumerate(records)}
    for request_id, record in sent.items():
        channel.deliver(request_id, record)
    await until(lambda: problems or set(channel.acknowledged) == set(sent), PATIENCE)
    held.release()
    for station in stations:
        station.stop()
    await asyncio.wait_for(asyncio.gather(*(station.task for station in stations)), PATIENCE)

    assert not problems
    assert "".join(reply["response"] for reply in good.replies["good"]) == held.TEXT
    for request_id in sent:
        replies = channel.replies[request_id]
        assert [any(map(reply.get, ENDS)) for reply in replies[::-1]] == [
            True,
            *[False] * (len(replies) - 1),
        ]
        assert all(reply.keys() == BLANK_REPLIES[line][kind].keys() for reply in replies)
        assert not (replies[-1]["error"] or {}).get("message", "").startswith("internal error")


def topics(kinds):
    def records(kind):
        either = [*[odd.requests(kind)] * 3, odd.not_requests]
        return st.lists(st.integers(0, 3).flatmap(either.__getitem__), min_size=3, max_size=8)

    return st.one_of(
        st.tuples(st.sampled_from(["1.7", "2.11"]), st.just(kind), records(kind)) for kind in kinds
    )


@pytest.fixture
def run(request, config, provider):
    """Runs one example on services that all the examples share."""

    async def start():
        services = await stack.enter_async_context(in_process(config, *request.param))
        if "library" in services:
            file = IngestRequest(document_id="a", filename="a.md", content=b"Otters eat fish.")
            await collect(services["library"](file, Caller()))
        return await stack.enter_async_context(aclosing(Edge(config, services)))

    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        edge = runner.run(start())
        yield lambda topic: runner.run(deliver_among_a_good_request(edge, provider, *topic))
        runner.run(stack.aclose())


@pytest.mark.parametrize("run", [["prompt"]], indirect=True, ids=["prompt"])
@odd.examples(15)
@given(topics(["text-completion", "prompt"]))
def test_odd_records(run, topic):
    run(topic)


@pytest.mark.integration
@pytest.mark.parametrize("run", [[]], indirect=True, ids=["all"])
@odd.examples(100)
@given(topics(KINDS))
def test_odd_records_for_every_service(run, topic):
    run(topic)


@pytest.mark.integration
@pytest.mark.parametrize("run", [[]], indirect=True, ids=["all"])
def test_each_odd_value_in_each_key(run):
    for kind in KINDS:
        for line, records in zip(cycle(["1.7", "2.11"]), odd.each_change(kind)):
            run((line, kind, records))
