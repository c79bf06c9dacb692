"""Runs the garbage collector by the clock.

Streams leave almost no cycles, but each collection walks all that are open, while their tokens
wait: up to 90 ms at a thousand. Python's own thresholds would do that every few seconds.
"""

import asyncio
import gc

COLLECT_SECONDS = 120
# The objects that may pile up in between.
MOST_NEW_OBJECTS = 1_000_000


async def collect_by_the_clock() -> None:
    gc.set_threshold(MOST_NEW_OBJECTS)
    gc.freeze()  # what the imports made
    while True:
        await asyncio.sleep(COLLECT_SECONDS)
        gc.collect()
