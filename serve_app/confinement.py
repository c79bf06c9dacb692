"""Runs a function in a child process, which is ended if it takes too much memory or time.

A thread cannot be stopped, and native code or one long step of Python's heeds no check. This is a
bound on cost, not a barrier: a child has the rights of the server.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

IDLE_SECONDS = 600.0
_WATCH_SECONDS = 0.01
# An allocator seldom gives back all that a large job took.
_MOST_IDLE_BYTES = 150 * 2**20

T = TypeVar("T")


class TooMuchMemoryError(Exception):
    pass


class TooMuchTimeError(Exception):
    pass


class CrashError(Exception):
    pass


class Confinement:
    """Children start when they are first needed, and end when they have long been idle."""

    def __init__(self, at_once: int, niceness: int = 0) -> None:
        self._niceness = niceness
        self._threads = ThreadPoolExecutor(at_once, "confinement")
        self._idle: list[_Child] = []

    async def run(
        self, function: Callable[..., T], *arguments: Any, memory: int, seconds: float
    ) -> T:
        """Everything is pickled. `seconds` is CPU time, so a busy machine fails nothing."""
        left = threading.Event()
        call = (function, arguments, seconds)
        try:
            outcome = self._threads.submit(self._run, call, memory, left)
            result, error = await asyncio.wrap_future(outcome)
        finally:
            left.set()
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def _run(self, call: object, memory: int, left: threading.Event) -> Any:
        child = self._child()
        try:
            outcome = child.ask(call, memory, left)
            if child.memory() < _MOST_IDLE_BYTES:
                self._idle.append(child)
                return outcome
        except BaseException:
            child.end()
            raise
        child.end()
        return outcome

    def _child(self) -> "_Child":
        with suppress(IndexError):
            while not (child := self._idle.pop()).is_ready():
                child.end()
            return child
        return _Child(self._niceness)


class _Child:
    def __init__(self, niceness: int) -> None:
        import psutil  # a child imports this module too, and has no use for it

        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                (sys.executable, "-P", "-c", f"import {__name__} as it; it.serve({niceness})"),
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        self._gone = psutil.NoSuchProcess
        self._usage = psutil.Process(self._process.pid)
        self._used = time.monotonic()
        threading.Thread(target=self._process.wait, daemon=True).start()

    def is_ready(self) -> bool:
        """Not one that has ended, or that might do so just as it is asked."""
        return self._process.returncode is None and time.monotonic() - self._used < IDLE_SECONDS

    def memory(self) -> int:
        try:
            return int(self._usage.memory_info().rss)
        except self._gone:
            return 0

    def ask(self, call: object, memory: int, left: threading.Event) -> Any:
        """Memory is watched from here, since a library that is denied some may blame the file."""
        try:
            self._pipe.send_bytes(pickle.dumps(call))
            while not self._pipe.poll(_WATCH_SECONDS):
                if self.memory() > memory:
                    raise TooMuchMemoryError
                if left.is_set():
                    raise CrashError("the caller has left")
            self._used = time.monotonic()
            return self._pipe.recv()
        except (EOFError, OSError):
            if (status := self._process.wait()) == -signal.SIGPROF:
                raise TooMuchTimeError from None
            raise CrashError(f"a child process ended with status {status}") from None

    def end(self) -> None:
        self._process.kill()
        self._pipe.close()


def serve(niceness: int) -> None:
    """A child's whole life."""
    os.nice(niceness)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends Ctrl-C to the whole group
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    pipe = Connection(sys.stdin.fileno())
    with suppress(EOFError, ConnectionError):
        while pipe.poll(IDLE_SECONDS * 1.1):
            pipe.send(_outcome(*pipe.recv()))
    os._exit(0)


def _outcome(function: Callable[..., Any], arguments: Any, seconds: float) -> tuple[Any, Any]:
    signal.setitimer(signal.ITIMER_PROF, seconds)  # nothing handles it, so it ends the process
    try:
        return function(*arguments), None
    except MemoryError:
        return None, TooMuchMemoryError()
    except Exception as error:
        return None, error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
