import os
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from benchmarks.servers import free_port
from serve_app.addresses import is_loopback
from serve_app.errors import SetupError
from tests.support.up import HEADWATER, SMALL_MODEL, Up, survivors


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--port={taken}"], "Address already in use"),
        (["--config={folder}/bad.yaml"], "prot: unknown key"),
        (["--model=openai:gpt"], "set OPENAI_API_KEY"),
        (["--model=unheard:of"], "unknown provider"),
        (["--host=0.0.0.0"], "needs a token"),
        (["--data={folder}/bad.yaml"], "cannot keep data in"),
    ],
)
def test_a_mistake_is_one_line_before_ray_starts(tmp_path, flags, cause):
    (tmp_path / "bad.yaml").write_text("prot: 1")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = [flag.format(taken=port, folder=tmp_path) for flag in flags]
        command = [HEADWATER, "up", f"--data={tmp_path}", f"--port={free_port()}", *flags]
        ran = subprocess.run(command, capture_output=True, text=True)
    [line] = ran.stderr.splitlines()
    assert ran.returncode
    assert cause in line


def test_the_builder_refuses_an_open_server():
    from deployments.app import build

    with pytest.raises(SetupError, match="needs a token"):
        build({"host": "0.0.0.0"})


def test_the_server_contacts_nobody(cluster):
    contacts = set(cluster.contacts.read_text().split())
    assert "127.0.0.1" in contacts
    assert {host for host in contacts if not is_loopback(host)} <= {socket.gethostname()}


def test_only_the_replicas_token_guarded_ports_are_beyond_loopback(cluster):
    for process in cluster.descendants():
        listening = [
            c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN
        ]
        wide = [ip for ip in listening if not is_loopback(ip.removeprefix("::ffff:"))]
        assert len(wide) <= ("ServeReplica" in process.cmdline()[0]), process.cmdline()


@pytest.mark.integration
def test_the_demo_answers_and_nothing_outlives_a_sigkill(cluster, tmp_path):
    elsewhere = {"RAY_ADDRESS": cluster.ray_address}
    neighbours = [cluster.replica("gateway"), cluster.replica("llm")]
    with Up(tmp_path, {"model": SMALL_MODEL}, "--demo", env=elsewhere) as up:
        up.wait_for("--model")
        assert len(up.stdout.read_text().split()) > 3
        assert up.ray_address != cluster.ray_address
        processes = up.descendants()
        os.kill(up.process.pid, signal.SIGKILL)
        assert len(processes) > 5
        assert survivors(processes) == []
        assert not Path(up.wait_for(r"logs in (\S+)/ray/session")[1]).exists()
    assert all(process.is_running() for process in neighbours)


def test_ctrl_c_ends_every_process_even_during_start_up(provider, tmp_path):
    up = Up(tmp_path, provider.settings())
    up.wait_for("Starting")
    while len(processes := up.descendants()) < 4:
        assert up.process.poll() is None
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait() == 0
    assert survivors(processes, seconds=0) == []
    assert "Traceback" not in up.stderr.read_text()
