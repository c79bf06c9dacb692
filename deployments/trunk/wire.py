"""What the two ends of a trunk agree on."""

from typing import NamedTuple

import msgspec

from serve_app.events import Event

# A stream may run this far ahead of its reader. An ordinary answer fits, and needs no report.
WINDOW_BYTES = 128 * 1024
MAX_BATCH_BYTES = 1024 * 1024

Batch = list[tuple[int, bytes]]

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Event).decode


class Ticket(NamedTuple):
    """The first message of each call: where its stream runs, and which call carries it."""

    actor: str
    carrier: int
