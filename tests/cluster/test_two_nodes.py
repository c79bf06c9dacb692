"""One cluster's life, in order: each test leaves it as the next one needs it."""

import asyncio
import os
import signal
import time
from collections import Counter
from contextlib import suppress

import httpx2
import psutil
import pytest

from benchmarks.servers import free_port
from deployments.priority import NICENESS
from serve_app.config import SERVICES
from tests.cluster.load import GAP, Load, Model, Stream, over_socket
from tests.cluster.nodes import Nodes, processes_of
from tests.cluster.s3 import BUCKET, seaweedfs
from tests.support.wire import all_of, over_sse, text_of

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

HEAD = {"node_labels": {"name": "head"}}
WORKER = {"node_labels": {"name": "worker"}}
ELASTIC = {"max_replicas": 2, "streams_per_replica": 60}


class Cluster:
    def __init__(self, nodes, s3, provider):
        self.nodes, self.s3, self.provider, self.port = nodes, s3, provider, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.raylets = {}

    def add_node(self, name):
        self.raylets[name] = self.nodes.do("add_node", name)

    def deploy(self, services, **settings):
        scaling = {"services": services, "upscale_delay": 1, "downscale_delay": 5}
        usual = {"port": self.port, "data": f"s3://{BUCKET}/data", "scaling": scaling}
        self.nodes.do("deploy", self.provider.settings(token_timeout=900) | usual | settings)

    async def until(self, condition, seconds=400):
        """`condition` takes the replicas that run, and those that start or drain."""
        deadline = time.monotonic() + seconds
        while True:
            replicas = await asyncio.to_thread(self.nodes.do, "replicas")
            running = [replica for replica in replicas if replica["state"] == "RUNNING"]
            if condition(running, [replica for replica in replicas if replica not in running]):
                return running
            assert time.monotonic() < deadline, replicas
            await asyncio.sleep(1)

    async def has(self, but_not=(), **more):
        """Waits for one replica of each service, or the number given, and none of `but_not`."""
        wanted = dict.fromkeys((*SERVICES, "gateway"), 1) | more
        return await self.until(
            lambda running, _: (
                Counter(replica["service"] for replica in running) == wanted
                and not pids(running) & pids(but_not)
            )
        )


def pids(replicas, service=None):
    return {replica["pid"] for replica in replicas if service in (None, replica["service"])}


def note(text):
    print(time.strftime("%X"), text, flush=True)


@pytest.fixture(scope="module")
def cluster(running_provider, tmp_path_factory):
    with (
        seaweedfs(tmp_path_factory.mktemp("s3")) as s3,
        Nodes(tmp_path_factory.mktemp("ray") / "log", s3.variables) as nodes,
    ):
        cluster = Cluster(nodes, s3, running_provider)
        cluster.add_node("head")
        yield cluster


@pytest.fixture
def model(provider):
    provider.play(model := Model())
    return model


async def test_a_local_folder_stays_on_its_node_and_is_refused_on_two(cluster, tmp_path):
    cluster.deploy({}, data=str(tmp_path))
    cluster.add_node("worker")
    replicas = await cluster.has()
    os.kill(*pids(replicas, "prompt"), signal.SIGKILL)
    replicas = await cluster.has(but_not=[r for r in replicas if r["service"] == "prompt"])
    assert {replica["node"] for replica in replicas} == {"head"}
    await cluster.until(lambda *_: "stays on the head node" in cluster.nodes.log.read_text(), 60)
    with pytest.raises(RuntimeError, match=r"local folder and this cluster has 2 nodes.*s3://"):
        cluster.deploy({}, data=str(tmp_path))


APART = {
    "library": WORKER | {"replicas": 2},
    "document-rag": HEAD,
    "graph-rag": HEAD,
    "gateway": ELASTIC,
    "llm": ELASTIC,
}
# A node has two CPUs, so three replicas of `llm` cannot share one.
FIXED = dict.fromkeys(SERVICES, HEAD) | {
    "gateway": HEAD | {"replicas": 2},
    "llm": {"replicas": 3, "cpus": 1},
}


async def test_what_one_node_ingests_another_answers(cluster, model):
    before = await cluster.until(lambda *_: True)
    cluster.deploy(APART)
    replicas = await cluster.has(but_not=before, library=2)
    await cluster.until(lambda _, others: not others)
    nodes = {
        (r["service"], r["node"]) for r in replicas if r["service"] in ("library", "document-rag")
    }
    assert nodes == {("library", "worker"), ("document-rag", "head")}

    libraries = [psutil.Process(pid) for pid in pids(replicas, "library")]
    async with httpx2.AsyncClient(base_url=f"{cluster.url}/api/v1", timeout=200) as http:

        async def ingest(name, text):
            reply = await http.post("/documents", params={"filename": f"{name}.md"}, content=text)
            assert reply.is_success, reply.text

        await asyncio.gather(
            ingest("wend", "The river Wend rises on Harter Fell."),
            *(ingest(f"mill-{n}", f"Mill {n} grinds barley.") for n in range(23)),
        )
        assert len((await http.get("/documents?collection=default")).json()["documents"]) == 24

        entry = {"type": "notes", "key": "colour", "value": "purple"}
        (
            await http.post("/config", json={"operation": "put", "values": [entry]})
        ).raise_for_status()
        stored = await http.post("/config", json={"operation": "getvalues", "type": "notes"})
        assert "purple" in stored.text
        assert (await http.delete("/documents?id=mill-0.md")).json()["deleted"] == 1

    for kind in ("document-rag", "graph-rag"):
        body = {"query": "Where does the Wend rise?", "streaming": True}
        assert "Harter Fell" in text_of(await all_of(over_sse(cluster.url, kind, body)))

    key = "data/workspaces/default/templates/greet.jinja"
    cluster.s3.client.put_object(Bucket=BUCKET, Key=key, Body=b"Greetings to {{ name }}")
    body = {"id": "greet", "variables": {"name": "Vell"}, "streaming": True}
    assert "Greetings to Vell" in text_of(await all_of(over_sse(cluster.url, "prompt", body)))

    for library in libraries:
        assert max(os.getpriority(os.PRIO_PROCESS, t.id) for t in library.threads()) >= NICENESS
    assert not cluster.s3.metadata_asked


async def test_scaling_and_redeploying_fail_no_stream(cluster, model, provider):
    load, three_minutes = Load(cluster.url), int(180 / GAP)
    lasting = [Stream(three_minutes, "linger") for _ in range(2)]
    long = asyncio.gather(lasting[0].run(cluster.url), lasting[1].run(cluster.url, over_socket))
    load.keep_open(100)
    await cluster.has(library=2, gateway=2, llm=2)
    note("scaled up")

    await asyncio.sleep(8)  # for the new replicas to take streams
    load.keep_open(40)
    before = await cluster.has(library=2)
    note("scaled down")

    load.keep_open(100)
    cluster.deploy(FIXED)
    await cluster.has(but_not=before, gateway=2, llm=3)
    note("redeployed")
    await asyncio.sleep(15)  # for the old replicas to be draining
    assert not any(stream.ended_at for stream in lasting), lasting
    model.released = True
    assert [stream.error for stream in await long] == [None, None]
    await cluster.until(lambda _, others: not others, seconds=90)  # while streams still come
    await load.finish()

    assert not load.failed
    asked = Counter(call.prompt for call in provider.calls)
    assert not [prompt for prompt, times in asked.items() if times > 1]
    note(f"{len(load.streams)} streams")


async def test_losing_a_replica_and_then_a_node_ends_or_moves_every_stream(
    cluster, model, provider
):
    replicas = await cluster.has(gateway=2, llm=3)
    llms = [replica for replica in replicas if replica["service"] == "llm"]
    assert {replica["node"] for replica in llms} == {"head", "worker"}
    [(most, _)] = Counter(replica["node"] for replica in llms).most_common(1)
    victim = next(replica["pid"] for replica in llms if replica["node"] == most)
    load = Load(cluster.url)
    load.keep_open(100)

    def kill_replica():
        os.kill(victim, signal.SIGKILL)

    def freeze_node():
        """As when its power fails: nothing answers, and no connection is closed."""
        for process in processes_of(cluster.raylets["worker"]):
            with suppress(psutil.NoSuchProcess):
                process.suspend()

    def calls_of(streams):
        made = Counter(call.prompt.split()[-2] for call in provider.calls)
        return [made[stream.name] for stream in streams]

    for lose, seconds in ((kill_replica, 5), (freeze_node, 20)):
        model.released = False
        held = [Stream(3, "hold") for _ in range(30)]
        waiting = asyncio.gather(*(stream.run(cluster.url) for stream in held))
        await cluster.until(
            lambda *_, held=held: all(calls_of(held)) and all(s.text for s in load.open[:80])
        )
        known, were_open, lost_at = len(load.failed), load.open, time.monotonic()
        lose()
        model.released = True
        async with asyncio.timeout(90):
            await waiting
            await cluster.until(lambda *_, streams=were_open: all(s.ended_at for s in streams))
        assert [stream.error for stream in held] == [None] * len(held)
        assert max(calls_of(held)) > 1
        assert len(load.failed) > known
        delay = max(s.ended_at for s in were_open if s.error) - lost_at
        note(f"{lose.__name__}: {len(load.failed) - known} failed within {delay:.1f} s")
        assert delay < seconds

    async with asyncio.timeout(120):
        await load.finish()
    for stream in load.failed:
        assert stream.text
        assert stream.error["code"] == "unavailable"
    assert set(calls_of(load.failed)) == {1}
    assert not (await Stream(2).run(cluster.url)).error
    assert not cluster.s3.metadata_asked
