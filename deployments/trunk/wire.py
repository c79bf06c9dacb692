"""What the two ends of a trunk agree on."""

import pickle
from typing import NamedTuple

import msgspec

from serve_app.events import Ending, Event
from serve_app.observability.watch import TokenTimes
from serve_app.requests import Caller, Request

# A stream may run this far ahead of its reader. An ordinary answer fits, and needs no note.
WINDOW_BYTES = 128 * 1024
MAX_BATCH_BYTES = 1024 * 1024
# A batch costs as much as ten tokens. So above this many streams, batches of nothing but later
# tokens keep this far apart.
IDLE_STREAMS, BATCH_GAP_SECONDS = 50, 0.006
# A node that vanishes closes no connection. So a trunk with nothing to say sends empty batches,
# and one that misses this many beats in a row counts as lost.
BEAT_SECONDS = 1.0
MISSED_BEATS = 10
# Likewise a reader posts at least this often, and a trunk that hears nothing stops its streams.
READER_BEATS = 5
MISSED_READER_BEATS = 30
# For this long, a replica that is leaving may still be sent requests.
TICKET_SECONDS = 2.0

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode


class Call(NamedTuple):
    """`asked` is the request and its caller, which only the replica that serves them unpacks."""

    asked: bytes
    request_id: str
    may_repeat: bool

    @classmethod
    def of(cls, request: object, caller: Caller) -> "Call":
        removes = isinstance(request, Request) and request.removes
        return cls(pickle.dumps((request, caller)), caller.request_id, not removes)


class Start(NamedTuple):
    """`reaches` names the services that the stream may be handed over to."""

    asked: bytes
    reaches: tuple[str, ...]


class Address(NamedTuple):
    host: str
    port: int
    secret: bytes


class Ticket(NamedTuple):
    """The first message of each Serve call: where its stream runs, and which call carries it.

    With `replicas`, the deployment has that many, and this one takes requests as notes.
    """

    address: Address
    carrier: int
    replicas: int | None


class HandOver(NamedTuple):
    service: str
    call: Call


class Outcome(NamedTuple):
    """How a stream went on after it was handed over. With no ending, its reader left."""

    ending: Ending | None
    times: TokenTimes


class Batch(NamedTuple):
    """`lag` is that of the services behind the replica. `echoes` answers a probe."""

    lag: float
    echoes: bool
    entries: list[tuple[int, bytes | HandOver]]


# A number says how many bytes were read, and None that the reader has left.
Note = Start | int | None | Outcome
# In place of a stream's number.
PROBE = -1
