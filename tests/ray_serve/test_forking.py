"""Under `headwater up`, Ray's workers are forked from one process."""

import json
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil
import pytest

from serve_app.launch.cluster import RAY_ENVIRONMENT
from serve_app.wiring import BLUEPRINTS
from tests.support.provider import answer
from tests.support.up import Up, survivors
from tests.support.wire import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

DRIVER = """
import json, os, random, subprocess, sys, uuid
import numpy, psutil, ray

@ray.remote(num_cpus=0)
class Probe:
    def report(self):
        return {
            "drawn": [random.random(), numpy.random.random(), uuid.uuid4().hex],
            "parent": os.getppid(),
            "colour": os.environ.get("COLOUR"),
            "status": subprocess.run(["false"]).returncode,
            "pids": [os.getpid(), subprocess.Popen(["sleep", "60"]).pid],
        }

ray.init()
own = Probe.options(runtime_env={"env_vars": {"COLOUR": "red"}})
probes = [Probe.remote(), Probe.remote(), own.remote()]
print(json.dumps(ray.get([probe.report.remote() for probe in probes])))
"""


def forker_of(up):
    return up.replica("gateway").parent()


def folder_of(up):
    return Path(up.wait_for(r"logs in (\S+)/ray/session")[1])


def test_every_replica_is_forked_and_has_a_process_group_of_its_own(cluster):
    replicas = [cluster.replica(name) for name in (*BLUEPRINTS, "gateway")]
    assert {replica.parent() for replica in replicas} == {forker_of(cluster)}
    assert "deployments.local" in forker_of(cluster).cmdline()
    assert all(os.getpgid(replica.pid) == replica.pid for replica in replicas)


def test_only_the_owner_can_reach_the_forker_and_rays_files(cluster):
    folder = folder_of(cluster)
    [listener] = forker_of(cluster).net_connections("all")
    assert Path(listener.laddr).parent == folder
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.integration
def test_a_forked_worker_behaves_like_one_that_ray_started(cluster):
    env = os.environ | RAY_ENVIRONMENT | {"RAY_ADDRESS": cluster.ray_address}
    printed = subprocess.check_output([sys.executable, "-c", DRIVER], env=env, text=True)
    first, second, with_runtime_env = json.loads(printed.splitlines()[-1])
    assert first["parent"] == second["parent"] == forker_of(cluster).pid
    assert not set(first["drawn"]) & set(second["drawn"])
    assert first["status"] == 1
    assert with_runtime_env["parent"] != first["parent"]
    assert with_runtime_env["colour"] == "red"
    left = [process for process in psutil.process_iter() if process.pid in first["pids"]]
    assert survivors(left) == []


@pytest.mark.integration
async def test_replicas_outlive_the_forker_and_are_replaced_without_it(provider, tmp_path):
    def replacement():
        with suppress(AssertionError):
            return up.replica("llm")

    with Up(tmp_path, provider.settings()) as up:
        gateway, llm = up.replica("gateway"), up.replica("llm")
        forker_of(up).kill()
        llm.kill()
        assert (await until(replacement, seconds=90)).parent().name() == "raylet"
        provider.play(answer("Still here"))
        reply = httpx2.post(f"{up.url}/api/v1/text-completion", json={"prompt": "Hi"}, timeout=60)
        assert reply.json()["response"] == "Still here"
        assert survivors([gateway], seconds=0) == [gateway]
    assert survivors([gateway]) == []


@pytest.mark.integration
def test_no_worker_is_left_when_the_command_and_its_child_are_killed_together(provider, tmp_path):
    with Up(tmp_path, provider.settings()) as up:
        processes = up.descendants()
        # This one of Ray's first spends a while trying to report the loss.
        [agent] = [process for process in processes if "RuntimeEnvAgent" in process.name()]
        processes.remove(agent)
        [child] = psutil.Process(up.process.pid).children()
        child.suspend()
        up.process.kill()
        child.kill()
        left = survivors(processes, seconds=30)
        agent.kill()
        shutil.rmtree(folder_of(up))
    assert left == []
