"""What the two ends of a trunk agree on."""

from typing import NamedTuple

import msgspec

from serve_app.events import Event
from serve_app.requests import Request

# A stream may run this far ahead of its reader. An ordinary answer fits, and needs no report.
WINDOW_BYTES = 128 * 1024
MAX_BATCH_BYTES = 1024 * 1024
# A node that vanishes closes no connection. So a trunk with nothing to say sends empty batches,
# and one that misses this many beats in a row counts as lost.
BEAT_SECONDS = 1.0
MISSED_BEATS = 10

Batch = list[tuple[int, bytes]]

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode


class Ticket(NamedTuple):
    """The first message of each call: where its stream runs, and which call carries it."""

    actor: str
    carrier: int


def may_repeat(request: object) -> bool:
    return not (isinstance(request, Request) and request.removes)
