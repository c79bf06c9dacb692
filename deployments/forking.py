"""Forks Ray's workers from a process that has done their imports, so that they share the work and
the memory. Only the private Ray of `headwater up` does this, and only on Linux.

Ray runs this file where it would run its own worker. It passes its arguments, environment and
standard streams to the forker and exits. Ray knows a worker by the id in those arguments.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module

SOCKET_VARIABLE = "HEADWATER_FORKER"
_WORKER = "ray._private.workers.default_worker"
_STREAMS = (0, 1, 2)


def start_forker(path: str, modules: Iterable[str], withheld: int) -> None:
    """Call this before any thread starts, with a path in a folder that only its owner can enter.

    The forker imports `modules` while the caller goes on, and ends when standard input closes.
    It does not keep the descriptor `withheld`.
    """
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        os.environ[SOCKET_VARIABLE] = path
        gc.freeze()  # or each collection would write to the shared pages, and so copy them
        if os.fork():
            return
        os.close(withheld)
        for module in modules:
            import_module(module)
        gc.freeze()
        caller = _fork_for_each_caller(listener)
    _take_place_of(caller)
    _run_worker()


def _fork_for_each_caller(listener: socket.socket) -> socket.socket:
    """Returns only in the children."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        caller, _ = listener.accept()
        with warnings.catch_warnings():
            # It warns of work that is under way at the fork. Here it has only been imported.
            warnings.filterwarnings("ignore", "lancedb fork support")
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return caller
        caller.close()
    os._exit(0)


def _take_place_of(caller: socket.socket) -> None:
    with caller, caller.makefile() as lines:
        _, streams, _, _ = socket.recv_fds(caller, 1, len(_STREAMS))
        sys.argv, environment = json.loads(lines.readline())
        for stream, number in zip(streams, _STREAMS, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        os.environ.update(environment)
        os.setpgid(0, 0)  # when a worker dies, Ray kills its group
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # Python's own generator does this by itself
        caller.sendall(b".")


def _was_forked() -> bool:
    # A runtime environment may change what an import gives.
    if any(word.startswith("--runtime-env-hash=") and word[-2:] != "=0" for word in sys.argv):
        return False
    with suppress(OSError), socket.socket(socket.AF_UNIX) as forker:
        forker.connect(os.environ[SOCKET_VARIABLE])
        socket.send_fds(forker, [b"."], _STREAMS)
        forker.sendall(json.dumps([sys.argv, dict(os.environ)]).encode() + b"\n")
        return bool(forker.recv(1))
    return False  # the forker has been killed, and a replica must still be replaced


def _run_worker() -> None:
    runpy.run_module(_WORKER, run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__" and not _was_forked():
    if not sys.flags.safe_path:
        del sys.path[0]  # this folder's modules must not hide others of their names
    _run_worker()
