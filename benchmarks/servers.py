"""Starts the mock model and the servers under test, all on loopback."""

import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import IO, Any

from serve_app.client import Client
from serve_app.launch.cluster import RAY_ENVIRONMENT

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS_HOME", Path.home() / ".cache/stream-peers"))
PORTKEY = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
HEADWATER = [sys.executable, "-m", "serve_app"]
START_SECONDS = 180
# Every limit is counted and checked, and none is reached.
_LIMITS = {"requests_per_minute": 10**8, "tokens_per_minute": 10**10, "open_streams": 10**6}


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    seconds_to_start: float = 0
    # Flags of load.py, and the addresses that it needs for some interfaces in place of `url`.
    flags: Mapping[str, Any] = field(default_factory=dict)
    addresses: Mapping[str, str] = field(default_factory=dict)

    def client(self) -> Client:
        return Client(self.url, token=self.flags.get("token"))

    def load_command(self, **flags: Any) -> list[str]:
        flags = {"pid": self.pid, **self.flags, **flags}
        url = self.addresses.get(flags.get("api", ""), self.url)
        command = [sys.executable, "-m", "benchmarks.load", url]
        for name, given in flags.items():
            for value in given if isinstance(given, list) else [given]:
                command.append(f"--{name.replace('_', '-')}" + f"={value}" * (value is not True))
        return command

    def load(self, **flags: Any) -> list[dict[str, Any]]:
        """Every try at every level. The flags are those of load.py."""
        command, env = self.load_command(**flags), os.environ | RAY_ENVIRONMENT
        lines = subprocess.check_output(command, env=env, text=True).splitlines()
        return [json.loads(line) for line in lines if line.startswith('{"streams":')]


def free_port() -> int:
    """Below the range that the system hands out, where Ray could take it first."""
    while True:
        port = random.randrange(20_000, 30_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@contextmanager
def started(
    command: Sequence[object],
    port: int,
    ready_path: str,
    env: Mapping[str, str] | None = None,
    stderr: IO[bytes] | None = None,
    ready_below: int = 500,
) -> Iterator[Server]:
    """It is ready when the path's status is below `ready_below`."""
    began, env = time.monotonic(), {**os.environ, **(env or {})}
    words = list(map(str, command))
    process = subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=stderr)
    try:
        while not 0 < _status(port, ready_path) < ready_below:
            if process.poll() is not None or time.monotonic() > began + START_SECONDS:
                said = Path(stderr.name).read_text() if stderr else ""
                raise RuntimeError(f"{' '.join(words)} did not start\n{said}")
            time.sleep(0.05)
        yield Server(f"http://127.0.0.1:{port}", process.pid, time.monotonic() - began)
    finally:
        process.terminate()
        process.wait()


def _status(port: int, path: str) -> int:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status
    return 0


@contextmanager
def mock_model() -> Iterator[str]:
    port = free_port()
    with started([sys.executable, HERE / "mock_llm.py", port], port, "/stats") as server:
        yield f"{server.url}/v1"


@contextmanager
def relay(model_url: str) -> Iterator[Server]:
    port = free_port()
    with started([sys.executable, HERE / "relay.py", port, model_url], port, "/") as server:
        yield server


@contextmanager
def portkey(model_url: str) -> Iterator[Server]:
    port, preload = free_port(), HERE / "peers/portkey/loopback.cjs"
    command = ["node", "--require", preload, PORTKEY, "--headless", f"--port={port}"]
    headers = ["x-portkey-provider=openai", f"x-portkey-custom-host={model_url}"]
    with (
        tempfile.NamedTemporaryFile() as log,  # it reports each stream that a failed level cuts
        started(command, port, "/", {"NODE_ENV": "production"}, log) as server,
    ):
        yield replace(server, flags={"api": "openai", "token": "bench", "header": headers})


@contextmanager
def empty_application(*flags: str) -> Iterator[Server]:
    """Ray's defaults, but that it stays on loopback and calls nobody."""
    port = free_port()
    local = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_")
    env = {name: value for name, value in RAY_ENVIRONMENT.items() if name.startswith(local)}
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("wb") as log:
        # Without this file, Ray asks cloud metadata addresses where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env |= {"HOME": home, "RAY_TMPDIR": home}
        command = [sys.executable, "-P", HERE / "empty_app.py", port, *flags]
        with started(command, port, "/", env, log, ready_below=300) as server:
            yield server


@contextmanager
def headwater(
    model_url: str, data: Path | None = None, env: Mapping[str, str] | None = None, **settings: Any
) -> Iterator[Server]:
    """With a key and limits, on a copy of `data`. `settings` are those of the config."""
    port = free_port()
    env = {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "bench", **(env or {})}
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("wb") as log:
        config, own = Path(scratch, "config.yaml"), Path(scratch, "data")
        if data:
            shutil.copytree(data, own)
        usual = {"model": "openai:mock", "port": port, "data": str(own), "limits": _LIMITS}
        config.write_text(json.dumps(usual | settings))
        create = [*HEADWATER, "keys", "create", "bench", "--role=admin", f"--data={own}"]
        key = subprocess.check_output(create, text=True, stderr=log).strip()
        with started([*HEADWATER, "up", "--config", config], port, "/healthz", env, log) as server:
            while not (ray := re.search(r"Ray is at (\S+),", Path(log.name).read_text())):
                time.sleep(0.05)
            flags = {"token": key, "model": "openai:mock"}
            yield replace(server, flags=flags, addresses={"handle": f"ray://{ray[1]}"})
