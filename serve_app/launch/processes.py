"""Ends a server's processes. They share a session, whichever of their parents have died."""

import os
import signal
import time
from contextlib import suppress

import psutil


def end_session(session: int) -> None:
    """Kills them all but this process. Stored data survives that by design."""
    while others := [pid for pid in psutil.pids() if pid != os.getpid() and _runs_in(pid, session)]:
        for pid in others:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _runs_in(pid: int, session: int) -> bool:
    try:
        return os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False
