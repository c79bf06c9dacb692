"""Keeps the garbage collector out of a busy replica's way.

Streams leave few cycles, but a collection walks all that are open, while their tokens wait: up to
90 ms at a thousand. Python's own thresholds would do that every few seconds.
"""

import asyncio
import gc
from collections.abc import Callable
from time import monotonic

BUSY_STREAMS = 100
# A busy replica collects after this long, or after this many new objects.
COLLECT_SECONDS, MOST_NEW_OBJECTS = 120, 1_000_000
# Above Python's 700, which a single request passes.
USUAL_NEW_OBJECTS = 5_000
_LOOK_SECONDS = 0.25


async def collect_seldom_when_busy(open_streams: Callable[[], int]) -> None:
    gc.freeze()  # what the imports made
    collected = monotonic()
    while True:
        gc.set_threshold(MOST_NEW_OBJECTS if open_streams() > BUSY_STREAMS else USUAL_NEW_OBJECTS)
        await asyncio.sleep(_LOOK_SECONDS)
        if monotonic() - collected > COLLECT_SECONDS:
            gc.collect()
            collected = monotonic()
