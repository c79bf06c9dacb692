"""Receipts that only an overloaded Apache Pulsar gives, from a stand-in for the producer."""

import asyncio

import pulsar
import pytest

from serve_app.errors import HeadwaterError
from serve_app.trustgraph.bus.outbox import WINDOW, BrokerError, Outbox


class Producer:
    def __init__(self):
        self._producer, self.callbacks = self, []

    def send_async(self, message, callback):
        self.callbacks.append(callback)

    async def confirm(self, index, result=pulsar.Result.Ok, entry=0):
        await asyncio.to_thread(self.callbacks[index], result, pulsar.MessageId(0, entry, entry))


@pytest.mark.parametrize(
    ("receipt", "error"),
    [({"entry": -1}, HeadwaterError), ({"result": pulsar.Result.Timeout}, BrokerError)],
)
async def test_no_ending_follows_a_lost_reply(receipt, error):
    outbox = Outbox(producer := Producer(), "id")
    await outbox.send(b"lost")
    await outbox.send(b"kept")
    ending = asyncio.create_task(outbox.send_last(b"the end"))
    await producer.confirm(0, **receipt)
    await producer.confirm(1)
    with pytest.raises(error):
        await ending
    assert len(producer.callbacks) == 2


async def test_a_stream_waits_for_receipts():
    outbox = Outbox(producer := Producer(), "id")
    for _ in range(WINDOW):
        await outbox.send(b"token")
    held = asyncio.create_task(outbox.send(b"one more"))
    await asyncio.sleep(0.01)
    assert len(producer.callbacks) == WINDOW
    for index in range(WINDOW):
        await producer.confirm(index)
    await held
    assert len(producer.callbacks) == WINDOW + 1
