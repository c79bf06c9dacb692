"""`ray up` launches two hosts, and each Serve config is deployed there. It needs root.

The tests share that cluster, and each starts from what the last one deployed.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
import yaml

from serve_app import Client, Text
from tests.cluster.s3 import SECRET, seaweedfs
from tests.deploy.files import OWN_HOSTS, RAY_SERVICE, SERVE, pod_specs, read, serve_configs
from tests.deploy.hosts import SWITCH, hosts

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(900)]

HEAD, WORKER = read(OWN_HOSTS)["provider"]["head_ip"], *read(OWN_HOSTS)["provider"]["worker_ips"]
TOKEN, KEY = "the-gateways-token", "the-models-key"


def on_the_switch(url, loop):
    """The same server, at an address that the hosts can reach."""
    port = urlsplit(url).port

    async def copy(reader, writer):
        try:
            while data := await reader.read(2**16):
                writer.write(data)
        finally:
            writer.close()

    async def relay(reader, writer):
        replies, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, requests), copy(replies, writer), return_exceptions=True)

    asyncio.run_coroutine_threadsafe(asyncio.start_server(relay, SWITCH, port), loop).result()
    return url.replace("127.0.0.1", SWITCH)


class Cluster:
    def __init__(self, home, head, worker):
        self.home, self.head, self.worker, self.said = home, head, worker, ""

    def ray(self, command, *arguments, check=True):
        """As from the user's own machine."""
        own = dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(self.home))
        ray = Path(sys.executable).with_name("ray")
        ran = subprocess.run(
            [ray, command, self.home / "cluster.yaml", *arguments],
            env=os.environ | own | {"RAY_USAGE_STATS_ENABLED": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.said += ran.stdout
        assert not (check and ran.returncode), ran.stdout
        return ran.stdout

    def dashboard(self, path):
        """It listens on the head's loopback."""
        bearer = '"Authorization: Bearer $(cat ~/.ray/auth_token)"'
        return self.head.run(f"curl -s -H {bearer} http://127.0.0.1:8265{path} || true")

    def deploy(self, name):
        (self.head.folder / "home/serve.yaml").write_text(serve_configs()[name])
        self.ray("exec", "serve deploy ~/serve.yaml")
        wanted = yaml.safe_load(serve_configs()[name])["applications"][0]["args"]

        def runs():
            app = yaml.safe_load(self.dashboard("/api/serve/applications/"))["applications"]
            app = app["headwater"]
            assert app["status"] != "DEPLOY_FAILED", app
            return app["status"] == "RUNNING" and app["deployed_app_config"]["args"] == wanted

        until(runs)


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(3)


@pytest.fixture(scope="module")
def cluster(running_provider, tmp_path_factory):
    if os.geteuid() or not all(map(shutil.which, ("ip", "sshd", "rsync", "curl"))):
        pytest.skip("needs root, and tests/deploy/install/hosts")
    home = tmp_path_factory.mktemp("ray-up")
    for folder in (".headwater", "s3"):
        (home / folder).mkdir()
    launch = read(OWN_HOSTS)
    key = home / "key"
    launch["auth"] = {"ssh_user": "root", "ssh_private_key": str(key)}
    # As on AWS and Kubernetes, the head takes no replica that asks for a CPU.
    launch["head_start_ray_commands"][-1] += " --num-cpus=0 --object-store-memory=100000000"
    launch["worker_start_ray_commands"][-1] += " --num-cpus=14 --object-store-memory=100000000"
    (home / "cluster.yaml").write_text(yaml.safe_dump(launch))
    with (
        hosts(home, key, [HEAD, WORKER]) as (head, worker),
        seaweedfs(home / "s3") as s3,
    ):
        s3.client.create_bucket(Bucket="my-bucket")
        secrets = s3.variables | {"OPENAI_BASE_URL": running_provider.url}
        for url in {value for value in secrets.values() if value.startswith("http")}:
            moved = on_the_switch(url, running_provider.loop)
            secrets = {name: moved if value == url else value for name, value in secrets.items()}
        secrets |= {"HEADWATER_TOKEN": TOKEN, "OPENAI_API_KEY": KEY}
        (home / ".headwater/secrets.env").write_text("\n".join(map("=".join, secrets.items())))
        cluster = Cluster(home, head, worker)
        cluster.ray("up", "--yes", "--no-config-cache")
        until(lambda: WORKER in cluster.dashboard("/api/v0/nodes"))
        yield cluster
    for host in (head, worker):
        shutil.rmtree(host.folder / "home/.headwater/venv")


def test_serve_deploy_streams_from_the_head(cluster, provider):
    cluster.deploy(SERVE)
    client = Client(f"http://{HEAD}:8088", token=TOKEN)
    assert [e.text for e in client.llm("Hi") if isinstance(e, Text)] == ["Hello", ", ", "world"]
    assert provider.calls[0].headers["authorization"] == f"Bearer {KEY}"
    client.ingest(b"The spring rises at Kemble.", "spring.txt")
    assert "Kemble" in client.search("Where does it rise?")[0].text
    assert "ServeReplica" in cluster.worker.run("cat /proc/[0-9]*/cmdline | tr '\\0' ' '")


def test_the_rayservices_config_streams_and_its_probes_answer(cluster, provider):
    cluster.deploy(RAY_SERVICE)
    assert Client(f"http://{WORKER}:8088", token=TOKEN).llm("Hi").text() == "Hello, world"
    for host, pod in zip((cluster.head, cluster.worker), pod_specs(), strict=False):
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            asks = pod["containers"][0][probe]["httpGet"]
            # KubeRay, unlike `ray up`, puts the dashboard on the pod's address.
            address = "127.0.0.1" if asks["port"] == 8265 else host.address
            host.run(f"curl --fail -s http://{address}:{asks['port']}{asks['path']}")


def test_up_with_an_address_names_the_node_that_lacks_a_key(cluster):
    command = "headwater up --address auto --data s3://my-bucket/x --model anthropic:claude"
    said = cluster.ray("exec", command, check=False)
    assert "on the node 10.77.0.1" in said
    assert "ANTHROPIC_API_KEY" in said


def test_ray_and_the_gateway_want_their_tokens(cluster):
    with httpx2.Client(trust_env=False) as http:
        assert http.get(f"http://{WORKER}:8088/api/v1/models").status_code == 401
        with pytest.raises(httpx2.ConnectError):
            http.get(f"http://{HEAD}:8265")
    status = "curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:8265/api/jobs/"
    assert cluster.head.run(status) == "401"


def test_no_secret_shows_in_a_page_a_log_or_a_command_line(cluster):
    pages = ["/api/serve/applications/", "/api/jobs/", "/nodes?view=details", "/logical/actors"]
    pages += [f"/api/v0/{kind}?detail=1" for kind in ("actors", "tasks", "runtime_envs", "workers")]
    shown = "".join(map(cluster.dashboard, pages)) + cluster.said
    assert "deployments.app:build" in shown
    for host in (cluster.head, cluster.worker):
        files = "/tmp/ray/session_latest/logs/ /proc/[0-9]*/cmdline ~/ray_bootstrap_config.yaml"
        shown += host.run(f"find {files} -type f -exec cat {{}} + 2>&1 | tr -cd '[:print:]'")
        assert host.run("stat -c %a ~/.headwater/secrets.env") == "600"
    assert "raylet" in shown
    rays_token = (cluster.home / ".ray/auth_token").read_text().strip()
    assert [secret for secret in (TOKEN, KEY, SECRET, rays_token) if secret in shown] == []


def test_ray_down_stops_the_head(cluster):
    assert "gcs_server" in cluster.head.run("ps -e")
    cluster.ray("down", "--yes")
    assert "gcs_server" not in cluster.head.run("ps -e")
