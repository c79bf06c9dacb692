"""The Pulsar client, and the consumer and producer of one topic pair."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pulsar
from _pulsar import SchemaType
from pulsar.asyncio import Client, PulsarException

from serve_app.trustgraph.bus.outbox import BrokerError, Outbox
from serve_app.trustgraph.bus.records import REQUESTS_1_7, RESPONSES_1_7, Schema
from serve_app.trustgraph.bus.settings import PulsarConfig, Route

# The client's own retries slow down without limit, so an attempt is short and then made afresh.
ATTEMPT_SECONDS = 4
# Sooner than the client reconnects by itself, which takes 90 ms or more.
WATCH_SECONDS = 0.05
PROBE_SECONDS = 3


@dataclass(frozen=True)
class Delivery:
    request_id: str | None
    data: bytes
    # The same each time that this request arrives, and not for a new one that reuses its id.
    key: str
    message: Any


@asynccontextmanager
async def open_client(settings: PulsarConfig) -> AsyncIterator[Any]:
    """It connects at first use."""
    client = Client(
        settings.url,
        authentication=_authentication(settings),
        operation_timeout_seconds=ATTEMPT_SECONDS,
        connection_timeout_ms=ATTEMPT_SECONDS * 1000,
        tls_trust_certs_file_path=settings.tls_ca_file,
        tls_certificate_file_path=settings.tls_certificate_file,
        tls_private_key_file_path=settings.tls_key_file,
        tls_validate_hostname=True,
        listener_name=settings.listener_name,
        # It would print lines for every retry. The bridge logs outages itself.
        logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull),
    )
    try:
        yield client
    finally:
        await _close(client)  # `shutdown` holds the GIL, and waits for threads that need it


def _authentication(settings: PulsarConfig) -> Any:
    token = settings.token()

    def current() -> str:
        """Called for each connection, so that a file may be renewed. It must not raise."""
        nonlocal token
        with suppress(OSError, ValueError):
            token = settings.token() or token
        return token

    if token:
        return pulsar.AuthenticationToken(current)
    if settings.tls_key_file:
        return pulsar.AuthenticationTLS(settings.tls_certificate_file, settings.tls_key_file)
    return None


async def keep_probing(client: Any, topic: str) -> None:
    """A connection to a host that has restarted looks alive until something is written to it."""
    while True:
        await asyncio.sleep(PROBE_SECONDS)
        with suppress(PulsarException):
            await client.get_topic_partitions(topic)


def schemas_of(route: Route) -> tuple[Any, Any]:
    """For the requests and the responses. They are only registered: payloads pass as bytes."""
    if route.line == "2.11":
        return pulsar.schema.BytesSchema(), pulsar.schema.BytesSchema()
    return _json_schema(REQUESTS_1_7[route.kind]), _json_schema(RESPONSES_1_7[route.kind])


def _json_schema(record: Schema) -> Any:
    return pulsar.schema.Schema(bytes, SchemaType.JSON, record, "JSON")


class Channel:
    def __init__(self, route: Route, consumer: Any, producer: Any) -> None:
        self._route, self._consumer, self._producer = route, consumer, producer
        self._subscribed = True

    def outbox(self, request_id: str | None) -> Outbox:
        return Outbox(self._producer, request_id)

    async def deliveries(self) -> AsyncIterator[Delivery]:
        try:
            while True:
                yield self._delivery(await self._consumer.receive())
        except PulsarException:
            if self._subscribed:
                raise

    def _delivery(self, message: Any) -> Delivery:
        try:
            request_id = message.properties().get("id")
        except UnicodeDecodeError:
            request_id = None
        data, route = message.data(), self._route
        origin = (route.request, route.subscription, request_id, message.publish_timestamp())
        key = hashlib.sha256(ascii(origin).encode() + data).hexdigest()[:32]
        return Delivery(request_id, data, key, message)

    async def acknowledge(self, delivery: Delivery) -> None:
        try:
            await self._consumer.acknowledge(delivery.message)
        except PulsarException:
            if self._subscribed:
                raise

    async def hand_back(self, delivery: Delivery) -> None:
        await self._consumer.negative_acknowledge(delivery.message)

    async def stop_receiving(self) -> None:
        self._subscribed = False
        await _close(self._consumer)

    async def watch(self) -> None:
        """Raises once a connection is lost. The client would reconnect and carry on, but callers
        may have missed replies meanwhile, and would take what is left for the whole answer."""
        consumer = self._consumer._consumer  # the asyncio wrapper lacks is_connected
        while True:
            if not self._producer.is_connected() or (
                self._subscribed and not consumer.is_connected()
            ):
                raise BrokerError("the connection was lost")
            await asyncio.sleep(WATCH_SECONDS)


@asynccontextmanager
async def open_channel(client: Any, route: Route, settings: PulsarConfig) -> AsyncIterator[Channel]:
    request_schema, response_schema = schemas_of(route)
    async with AsyncExitStack() as stack:
        producer = await client.create_producer(
            route.response,
            schema=response_schema,
            batching_enabled=False,  # a batch would hold each token for 10 ms
            chunking_enabled=True,
            message_routing_mode=pulsar.PartitionsRoutingMode.UseSinglePartition,  # keeps order
            max_pending_messages=0,  # no limit: each outbox has its own
            send_timeout_millis=max(1, round(settings.send_timeout * 1000)),
        )
        stack.push_async_callback(_close, producer)
        consumer = await client.subscribe(
            route.request,
            route.subscription,
            consumer_type=pulsar.ConsumerType.Shared,
            schema=request_schema,
            # What does not fit waits in a persistent topic, but a non-persistent one drops it.
            receiver_queue_size=10 if route.redelivers else 1000,
            negative_ack_redelivery_delay_ms=500,
        )
        stack.push_async_callback(_close, consumer)
        yield Channel(route, consumer, producer)


async def _close(end: Any) -> None:
    with suppress(PulsarException):
        await end.close()
