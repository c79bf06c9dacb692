"""Starts the mock model and the servers under test, all on loopback."""

import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS_HOME", Path.home() / ".cache/stream-peers"))
PORTKEY = PEERS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    load_flags: Sequence[str] = ()


def free_port() -> int:
    """Below the range that the system hands out, where Ray could take it first."""
    while True:
        port = random.randrange(20_000, 30_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@contextmanager
def started(
    command: Sequence[object], port: int, ready_path: str, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    process = subprocess.Popen(
        list(map(str, command)), env={**os.environ, **(env or {})}, stdout=subprocess.DEVNULL
    )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(port, ready_path):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command} did not start")
            time.sleep(0.1)
        yield Server(f"http://127.0.0.1:{port}", process.pid)
    finally:
        process.terminate()
        process.wait()


def _answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status < 500
    return False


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
    flags = ["--api=openai", "--token=bench", "--header=x-portkey-provider=openai"]
    with started(command, port, "/", {"NODE_ENV": "production"}) as server:
        yield Server(
            server.url, server.pid, [*flags, f"--header=x-portkey-custom-host={model_url}"]
        )


@contextmanager
def headwater(model_url: str) -> Iterator[Server]:
    port, env = free_port(), {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "bench"}
    with tempfile.TemporaryDirectory() as data:
        command = [sys.executable, "-m", "serve_app", "up", "--model=openai:mock"]
        with started([*command, "--port", port, "--data", data], port, "/healthz", env) as server:
            yield server
