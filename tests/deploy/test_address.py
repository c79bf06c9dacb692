"""`headwater up --address`, on a Ray that was started without Headwater's variables."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from benchmarks.servers import free_port
from serve_app import Client
from serve_app.launch.processes import end_session
from tests.deploy.hosts import wait_for_port
from tests.support.up import HEADWATER

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(400)]

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
RAYS_TOKEN = {"RAY_AUTH_TOKEN": "1" * 64}


@pytest.fixture(scope="module")
def address(running_provider):
    port = free_port()
    keys = {"OPENAI_BASE_URL": running_provider.url, "OPENAI_API_KEY": "k", "HEADWATER_TOKEN": "t"}
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes for a cloud
        cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
        home = {"HOME": folder, "XDG_CACHE_HOME": cache, "RAY_USAGE_STATS_REPORT_URL": "nowhere"}
        start = f"start --head --block --port={port} --temp-dir={folder} --include-dashboard=false"
        ray = subprocess.Popen(
            [Path(sys.executable).with_name("ray"), *start.split()],
            env=os.environ | QUIET | RAYS_TOKEN | keys | home,
            start_new_session=True,
        )
        try:
            wait_for_port("127.0.0.1", port)
            yield f"127.0.0.1:{port}"
        finally:
            end_session(ray.pid)
            ray.wait()


def up(address, *flags, **env):
    command = [HEADWATER, "up", f"--address={address}", "--model=openai:mock", *flags]
    env = os.environ | QUIET | RAYS_TOKEN | env
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_it_deploys_with_the_nodes_keys_and_names_the_missing_variables(
    address, provider, tmp_path
):
    port = free_port()
    ran = up(address, "--host=0.0.0.0", f"--port={port}", f"--data={tmp_path}")
    assert ran.returncode == 0, ran.stderr
    assert "RAY_SERVE_THROUGHPUT_OPTIMIZED=1" in ran.stderr
    assert ran.stderr.endswith(f"Headwater is ready at http://127.0.0.1:{port}\n")
    client = Client(f"http://127.0.0.1:{port}", token="t")
    assert client.prompt("question", {"question": "Hi"}).text() == "Hello, world"


def test_a_wrong_token_is_one_line(address):
    ran = up(address, RAY_AUTH_TOKEN="0" * 64)
    _, line = ran.stderr.splitlines()
    assert ran.returncode
    assert "token" in line.lower()
