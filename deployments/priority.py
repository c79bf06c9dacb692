"""Lets live streams go before bulk work on the same node."""

import os
import sys
from contextlib import suppress

import psutil

NICENESS = 10


class Background:
    """The threads that start after this is made. Ray's own, and the event loop, stay prompt."""

    def __init__(self) -> None:
        self._seen = _threads()

    def lower(self) -> None:
        if sys.platform != "linux":  # elsewhere a thread has no priority of its own
            return
        threads = _threads()
        for thread in threads - self._seen:
            with suppress(OSError):  # it has ended, or is lower already
                os.setpriority(os.PRIO_PROCESS, thread, NICENESS)
        self._seen = threads


def _threads() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}
