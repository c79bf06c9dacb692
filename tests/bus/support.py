"""A caller on the bus, and the bridge in this process."""

import asyncio
import json
import os
import time
from collections import defaultdict
from contextlib import asynccontextmanager, contextmanager
from uuid import uuid4

import pulsar

from benchmarks.peers.trustgraph import stack
from serve_app.config import Config
from serve_app.trustgraph.bus.bridge import open_bridge
from serve_app.trustgraph.bus.broker import schemas_of
from serve_app.trustgraph.bus.settings import Topics
from serve_app.wiring import in_process
from tests.support.wire import until

BACK_WITHIN_SECONDS = 15


@contextmanager
def any_broker():
    """The URL of Apache Pulsar if PULSAR_URL gives one, or else of a `pulsar-lite`."""
    if url := os.environ.get("PULSAR_URL"):
        yield url
    else:
        with stack.Broker() as broker:
            yield broker.url


def new_pair(requests="non-persistent", responses="non-persistent", line="1.7"):
    name = uuid4().hex
    return {
        "line": line,
        "service": "text-completion",
        "request": f"{requests}://tg/request/{name}",
        "response": f"{responses}://tg/response/{name}",
    }


@asynccontextmanager
async def bridge(config, url, *pairs, grace=10, **settings):
    section = {"url": url, "topics": list(pairs), **settings}
    config = Config.checked(config.model_dump() | {"pulsar": section})
    async with (
        in_process(config, "llm") as services,
        open_bridge(config, services, grace) as status,
    ):
        yield status


async def served(status):
    await until(lambda: status.serving, BACK_WITHIN_SECONDS)


def text_in(replies):
    return "".join(reply["response"] or "" for reply in replies)


class Caller:
    def __init__(self, url, pair):
        self.url, [self.route] = url, Topics(**pair).routes()
        self.replies = defaultdict(list)

    def __enter__(self):
        self.client = stack.client_of(self.url)
        requests, responses = schemas_of(self.route)
        requests.encode = bytes
        self.producer = self.client.create_producer(self.route.request, schema=requests)
        self.client.subscribe(
            self.route.response, uuid4().hex, schema=responses, message_listener=self.read
        )
        return self

    def __exit__(self, *_):
        self.client.close()

    def read(self, consumer, message):
        self.replies[message.properties().get("id")].append(json.loads(message.data()))
        consumer.acknowledge(message)

    def send(self, prompt="Go.", streaming=True, data=None):
        """Returns the list that the replies are added to."""
        request_id = uuid4().hex
        body = json.dumps({"system": "", "prompt": prompt, "streaming": streaming}).encode()
        self.producer.send(body if data is None else data, properties={"id": request_id})
        return self.replies[request_id]

    def unacknowledged(self):
        """What the broker would deliver to the next bridge."""
        consumer = self.client.subscribe(
            self.route.request,
            self.route.subscription,
            pulsar.ConsumerType.Shared,
            schemas_of(self.route)[0],
        )
        try:
            return consumer.receive(500).data()
        except pulsar.Timeout:
            return None
        finally:
            consumer.close()

    async def first_answer(self, seconds):
        """Asks again and again, since a request is lost while nobody subscribes."""
        asked, deadline = [], time.monotonic() + seconds
        while not (answered := [r for r in asked if r and r[-1]["end_of_stream"]]):
            assert time.monotonic() < deadline, "no answer came"
            asked.append(self.send(streaming=False))
            await asyncio.sleep(0.3)
        return answered[0]


async def ended(replies, seconds=BACK_WITHIN_SECONDS):
    await until(lambda: replies and replies[-1]["end_of_stream"], seconds)
    return replies
