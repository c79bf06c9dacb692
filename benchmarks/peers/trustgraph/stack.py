"""Starts a broker and stock TrustGraph's processes, all on loopback."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, Self

import pulsar

from benchmarks.peers.trustgraph import control
from benchmarks.servers import PEERS, START_SECONDS, free_port

HERE = Path(__file__).parent
# The vLLM processor opens at most 100 connections, so more workers gain nothing.
WORKERS = 100

Process = subprocess.Popen[bytes]


def home(line: str) -> Path:
    if not (path := PEERS / f"trustgraph-{line}").exists():
        raise SystemExit("run benchmarks/peers/install-trustgraph first")
    return path


def client_of(url: str) -> Any:
    return pulsar.Client(url, logger=pulsar.FileLogger(pulsar.LoggerLevel.Error, os.devnull))


def _wait_for_port(process: Process, port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"{process.args!r} did not start")
        time.sleep(0.02)


class Broker:
    """`pulsar-lite`. It keeps its port and its persistent topics from one start to the next."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"pulsar://127.0.0.1:{self.port}"
        self._data = tempfile.TemporaryDirectory()

    def start(self) -> None:
        [program] = home("1.7").glob("lib/*/site-packages/pulsar_lite/bin/pulsar-lite")
        place = [f"--addr=127.0.0.1:{self.port}", f"--db-path={self._data.name}/db"]
        command = [str(program), f"--config={HERE}/broker.toml", *place]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _wait_for_port(self.process, self.port)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._data.cleanup()


@contextmanager
def _stock(line: str, broker_url: str, name: str, *flags: str) -> Iterator[Process]:
    launcher = [str(home(line) / "bin/python"), "-P", str(HERE / "stock.py"), str(WORKERS + 16)]
    common = [f"--pulsar-host={broker_url}", "--no-metrics", "--log-level=WARNING"]
    # Both of these default to other hosts, and neither is needed.
    unused = {"PULSAR_ADMIN_URL": "", "PROMETHEUS_URL": "http://127.0.0.1/absent"}
    with (
        closing(client_of(broker_url)) as client,
        subprocess.Popen(
            [*launcher, name, *common, *flags], env=os.environ | unused, stdout=subprocess.DEVNULL
        ) as process,
    ):
        try:
            control.start(client, line)
            yield process
        finally:
            process.kill()


@contextmanager
def gateway(line: str, broker_url: str) -> Iterator[str]:
    """The stock gateway with flow `default`, and no processor behind it. Gives its URL."""
    port = free_port()
    with _stock(line, broker_url, "api-gateway", f"--port={port}") as process:
        _wait_for_port(process, port)
        yield f"http://127.0.0.1:{port}"


def text_completion(broker_url: str, model_url: str) -> AbstractContextManager[Process]:
    """Stock 1.7's vLLM processor. It takes some seconds to subscribe."""
    flags = ["--no-loki-enabled", f"--concurrency={WORKERS}", f"--url={model_url}", "--model=mock"]
    return _stock("1.7", broker_url, "text-completion-vllm", *flags)
