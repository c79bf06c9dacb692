"""Where this user's running servers keep their data, so that `headwater keys` can find it."""

import atexit
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs
import psutil

from serve_app.config import Config
from serve_app.stored.folders import folder_at


class LocalServer(msgspec.Struct, frozen=True):
    port: int
    data: str
    pid: int
    # A note outlives a server that is killed, and its pid may be used again.
    process: str


def announce(config: Config) -> None:
    """For as long as this process lives. A server can do without, as in a read-only home."""
    pid = os.getpid()
    with suppress(OSError):
        note = LocalServer(config.port, config.data, pid, _mark_of(pid))
        folder_at(str(_folder())).write(f"{pid}.json", msgspec.json.encode(note))
        atexit.register((_folder() / f"{pid}.json").unlink, missing_ok=True)


def running() -> list[LocalServer]:
    servers = []
    for path in _folder().glob("*.json"):
        with suppress(OSError, ValueError, psutil.Error):
            server = msgspec.json.decode(path.read_bytes(), type=LocalServer)
            if server.process == _mark_of(server.pid):
                servers.append(server)
    return servers


def _mark_of(pid: int) -> str:
    """With the reader's network: in another namespace, the same port is another server's."""
    network = Path("/proc/self/ns/net")
    process = psutil.Process(pid)
    # Counted from the boot, whose time moves when the clock is set.
    age = round(process.create_time() - psutil.boot_time(), 1)
    is_dead = process.status() == psutil.STATUS_ZOMBIE
    return "" if is_dead else f"{age} {network.exists() and network.readlink()}"


def _folder() -> Path:
    return platformdirs.user_state_path("headwater") / "servers"
