"""`headwater up`: checks, downloads, starts the server and stays until it is stopped."""

import signal
import sys
import time
from contextlib import suppress
from typing import Any

import httpx2

from serve_app.addresses import WILDCARDS
from serve_app.config import Config, load_config
from serve_app.errors import SetupError
from serve_app.launch import cluster, preflight, remote
from serve_app.launch.demo import show_demo

READY_SECONDS = 120
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def up(
    config_path: str | None, demo: bool = False, address: str | None = None, **flags: Any
) -> int:
    if address is not None:
        if demo:
            raise SetupError("--demo is for a server on this machine; leave out it or --address")
        config = load_config(config_path, **flags)
        urls = [_url(host, config.port) for host in remote.deploy(config, address)]
        print(f"Headwater is ready at {', '.join(urls)}", file=sys.stderr)
        return 0
    for stop in _STOPS:
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # nohup ignores it
            signal.signal(stop, _interrupt_once)
    with suppress(KeyboardInterrupt):
        config = load_config(config_path, **flags)
        preflight.check(config)
        preflight.download(config)
        print(f"Starting Headwater with {config.model} ...", file=sys.stderr)
        with cluster.running(config) as running:
            url = _own_url(config)
            _wait_until_ready(url)
            print(f"Ray is at {running.ray_address}, with logs in {running.logs}", file=sys.stderr)
            print(f"Headwater is ready at {url}", file=sys.stderr)
            if demo:
                show_demo(config, url)
            running.process.wait()
            raise SetupError(f"the server stopped by itself (logs: {running.logs})")
    return 0


def _interrupt_once(number: int, frame: object) -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def _own_url(config: Config) -> str:
    return _url(WILDCARDS.get(config.host, config.host), config.port)


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _wait_until_ready(url: str) -> None:
    deadline = time.monotonic() + READY_SECONDS
    with httpx2.Client(trust_env=False) as http:
        while time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                if http.get(f"{url}/healthz").is_success:
                    return
            time.sleep(0.1)
    raise SetupError(f"the services were not ready within {READY_SECONDS} s")
