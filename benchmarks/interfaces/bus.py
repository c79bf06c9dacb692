"""Pulsar, with one producer and one subscription, as a process of TrustGraph 1.7 has."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any
from uuid import uuid4

import orjson

from benchmarks.interfaces import Ask, Message, fields_of, text_of
from benchmarks.peers.trustgraph.stack import client_of
from benchmarks.tally import Broken, Reader
from serve_app.trustgraph.bus.broker import schemas_of
from serve_app.trustgraph.bus.settings import Topics


class _Caller:
    def __init__(self, client: Any, options: Namespace) -> None:
        [route] = Topics(line="1.7", service=options.service).routes()
        requests, responses = schemas_of(route)
        requests.encode = orjson.dumps
        self._options, self._loop = options, asyncio.get_running_loop()
        self._open: dict[str, tuple[Reader, asyncio.Queue[Broken | None]]] = {}
        self._producer = client.create_producer(route.request, schema=requests)
        client.subscribe(
            route.response,
            uuid4().hex,
            schema=responses,
            message_listener=self._read,
            receiver_queue_size=100_000,  # the broker drops what a caller has no room for
        )

    async def ask(self, question: str, reader: Reader) -> None:
        record: Message = fields_of(self._options, question) | {"streaming": True}
        if variables := record.pop("variables", None):
            record["terms"] = {name: orjson.dumps(v).decode() for name, v in variables.items()}
        request_id, ended = uuid4().hex, asyncio.Queue[Broken | None]()
        self._open[request_id] = reader, ended
        try:
            self._producer.send_async(record, lambda *_: None, properties={"id": request_id})
            if failure := await ended.get():
                raise failure
        finally:
            del self._open[request_id]

    def _read(self, consumer: Any, message: Any) -> None:
        """Runs in the client's thread, so a token is timed as it arrives."""
        consumer.acknowledge(message)
        if stream := self._open.get(message.properties()["id"]):
            (reader, ended), reply = stream, orjson.loads(message.data())
            # The last record of a RAG service or the agent repeats the whole answer.
            reply |= {"response": None} if "chunk" in reply else {"answer": None}
            try:
                reader.feed(text_of(reply))
            except Broken as failure:
                self._loop.call_soon_threadsafe(ended.put_nowait, failure)
            if reply.get("end_of_stream") or reply.get("end_of_dialog"):
                self._loop.call_soon_threadsafe(ended.put_nowait, None)


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    with closing(client_of(options.url)) as client:
        yield _Caller(client, options).ask
