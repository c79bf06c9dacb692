"""One request, from its delivery to its last reply."""

from contextlib import aclosing

from serve_app.errors import HeadwaterError, failure_of
from serve_app.events import Failed
from serve_app.gateway.reading import read_json
from serve_app.limits import MAX_REQUEST_BYTES
from serve_app.trustgraph.bus.broker import Channel, Delivery
from serve_app.trustgraph.bus.ledger import Ledger, State
from serve_app.trustgraph.bus.outbox import BrokerError
from serve_app.trustgraph.bus.replies import Replies
from serve_app.trustgraph.bus.settings import Route
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.requests import writer_for

INTERRUPTED = Failed("unavailable", "the answer was interrupted; ask again", retryable=True)


class Answerer:
    def __init__(self, route: Route, edge: Edge, ledger: Ledger) -> None:
        self._route, self._edge, self._ledger = route, edge, ledger

    async def answer(self, channel: Channel, delivery: Delivery) -> None:
        """Returns once the caller has an ending, and raises only BrokerError."""
        try:
            state = await self._ledger.state(delivery.key)
            if state is State.FINISHED:
                return
            if state is State.BEGUN:
                raise HeadwaterError.of(INTERRUPTED)
            await self._stream(channel, delivery)
        except BrokerError:
            raise
        except Exception as error:
            await self.refuse(channel, delivery.request_id, failure_of(error, delivery.request_id))
        await self._ledger.finish(delivery.key)

    async def refuse(self, channel: Channel, request_id: str | None, failed: Failed) -> None:
        data = Replies(self._route).last(writer_for(self._route.kind).failure(failed))
        try:
            await channel.outbox(request_id).send_last(data)
        except HeadwaterError as error:
            if error.retryable:  # else it would fail every time, as with an id of megabytes
                raise BrokerError(error.message) from None

    async def _stream(self, channel: Channel, delivery: Delivery) -> None:
        route, outbox = self._route, channel.outbox(delivery.request_id)
        body = _body(delivery)
        messages, streaming = await self._edge.answer(route.kind, body, route.flow, route.workspace)
        replies, begun = Replies(route, streaming), False
        async with aclosing(messages):
            async for message in messages:
                last = message["end_of_stream"]
                if data := replies.last(message) if last else replies.piece(message):
                    # Only now, so that a request with no reply yet can be answered again in full.
                    if not (begun := begun or await self._ledger.begin(delivery.key)):
                        raise HeadwaterError.of(INTERRUPTED)
                    await (outbox.send_last(data) if last else outbox.send(data))


def _body(delivery: Delivery) -> object:
    if delivery.request_id is None:
        raise HeadwaterError("invalid-request", "the message needs the property id")
    if len(delivery.data) > MAX_REQUEST_BYTES:
        raise HeadwaterError("too-large", f"the request is over {MAX_REQUEST_BYTES >> 20} MiB")
    body = read_json(delivery.data)
    if not isinstance(body, dict):
        return body
    return {key: value for key, value in body.items() if value != ""}  # how 2.11 leaves text unset
