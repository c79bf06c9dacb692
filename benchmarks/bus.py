"""Finds the streams that one Pulsar caller holds through stock TrustGraph 1.7, then through the
bridge, on the same broker and topics. Run it under scripts/loopback-only."""

import argparse
import asyncio
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from unittest.mock import patch
from uuid import uuid4

import orjson
import uvloop

from benchmarks import load, servers
from benchmarks.load import Message, Reader, Tally
from benchmarks.peers.trustgraph import stack
from serve_app.trustgraph.bus.broker import schemas_of
from serve_app.trustgraph.bus.settings import Topics

[ROUTE] = Topics(line="1.7", service="text-completion").routes()
# The streams of load.py at its defaults, and the transport that `Caller` stands in for.
SHAPE = {"tokens": 250, "gap_ms": 20, "rounds": 2, "ramp_s": 5, "service": ROUTE.kind}
FIXED = {"api": "ws", "model": "mock", "field": [], "questions": ["Who founded it?"]}
CLOSE_ENOUGH = 1.1


class Caller:
    """One producer and one subscription, as a TrustGraph process has."""

    def __init__(self, client: Any) -> None:
        requests, responses = schemas_of(ROUTE)
        requests.encode = orjson.dumps
        self._loop = asyncio.get_running_loop()
        self._open: dict[str, tuple[Reader, asyncio.Queue[str | None]]] = {}
        self._producer = client.create_producer(ROUTE.request, schema=requests)
        client.subscribe(
            ROUTE.response,
            uuid4().hex,
            schema=responses,
            message_listener=self._read,
            receiver_queue_size=100_000,  # the broker drops what a caller has no room for
        )

    async def ask(self, args: argparse.Namespace, body: Message, reader: Reader) -> None:
        request_id, ended = uuid4().hex, asyncio.Queue[str | None]()
        self._open[request_id] = reader, ended
        try:
            self._producer.send_async(body, lambda *_: None, properties={"id": request_id})
            if failure := await ended.get():
                raise RuntimeError(failure)
        finally:
            del self._open[request_id]

    def _read(self, consumer: Any, message: Any) -> None:
        """Runs in the client's thread, so a token is timed as it arrives."""
        consumer.acknowledge(message)
        if stream := self._open.get(message.properties()["id"]):
            (reader, ended), reply = stream, orjson.loads(message.data())
            try:
                reader.feed(load.text_of(reply))
            except RuntimeError as error:
                self._loop.call_soon_threadsafe(ended.put_nowait, str(error))
            if reply["end_of_stream"]:
                self._loop.call_soon_threadsafe(ended.put_nowait, None)


async def warm_up(args: argparse.Namespace) -> None:
    """A request is lost until its service has subscribed."""
    tally, deadline = Tally(), time.monotonic() + servers.START_SECONDS
    while len(tally.seconds) < 5:
        if time.monotonic() > deadline:
            raise SystemExit(f"no answers came: {tally.failures[-1:]}")
        with suppress(TimeoutError):
            await asyncio.wait_for(load.read_one(args, 3, tally), 1)


async def highest_held(args: argparse.Namespace, streams: int, seconds: float) -> Message:
    """Doubles until a level fails, and then halves the gap for as long as time allows."""
    best: Message = {"streams": 0, "cpu_us_per_token": None}
    failed, deadline = None, time.monotonic() + seconds
    while time.monotonic() < deadline and streams > best["streams"]:
        level = await load.level(args, streams)
        print(orjson.dumps(level).decode(), file=sys.stderr)
        if level["held"]:
            best = level
        else:
            failed = streams
        if failed and failed <= best["streams"] * CLOSE_ENOUGH:
            break
        streams = (best["streams"] + failed) // 2 if failed else streams * 2
    return best | {"failed": failed}


async def measure(broker_url: str, pid: int, first: int, seconds: float) -> Message:
    args = argparse.Namespace(pid=pid, **SHAPE, **FIXED)
    with (
        closing(stack.client_of(broker_url)) as client,
        patch.object(load, "over_socket", Caller(client).ask),
    ):
        await warm_up(args)
        return await highest_held(args, first, seconds)


@contextmanager
def bridge(broker_url: str, model_url: str) -> Iterator[servers.Server]:
    with patch.dict(os.environ, HEADWATER_PULSAR=broker_url), servers.headwater(model_url) as up:
        yield up


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bus", description=__doc__)
    parser.add_argument("--stock", type=int, default=20, help="the first level for TrustGraph")
    parser.add_argument("--bridge", type=int, default=200, help="the first level for the bridge")
    parser.add_argument("--seconds", type=float, default=70, help="for each; no level starts later")
    args = parser.parse_args()
    rows = {}
    with servers.mock_model() as model_url, stack.Broker() as broker:
        for name, start, first in (
            ("TrustGraph 1.7", stack.text_completion, args.stock),
            ("Headwater", bridge, args.bridge),
        ):
            print(f"-- {name}", file=sys.stderr)
            with start(broker.url, model_url) as server:
                rows[name] = uvloop.run(measure(broker.url, server.pid, first, args.seconds))
    print("| Server | Streams held | Lowest level that failed | CPU per token, µs |")
    print("| --- | --- | --- | --- |")
    for name, row in rows.items():
        print(f"| {name} | {row['streams']} | {row['failed']} | {row['cpu_us_per_token']} |")
    stock, ours = (row["streams"] for row in rows.values())
    if stock:
        print(f"\nThe bridge holds {ours / stock:.1f} times as many streams.")


if __name__ == "__main__":
    main()
