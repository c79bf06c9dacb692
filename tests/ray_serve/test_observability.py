"""Metrics, status, logs and spans across real replicas, on a server that exports spans."""

import subprocess
from contextlib import aclosing

import httpx2
import pytest

from tests.observability.support import (
    PARENT,
    SECRET,
    TRACEPARENT,
    Collector,
    Scrape,
    question,
    quoting_refusal,
    rise,
)
from tests.support.provider import HANG, Script
from tests.support.rules import read_until_text
from tests.support.up import HEADWATER, Up
from tests.support.wire import all_of, over_sse, until

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def up(running_provider, collector, tmp_path_factory):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
    scaling = {"services": {"gateway": {"replicas": 2}, "prompt": {"replicas": 2}}}
    settings = running_provider.settings() | {"scaling": scaling}
    with Up(tmp_path_factory.mktemp("observed"), settings, env=env) as up:
        yield up


async def test_one_scrape_and_the_status_show_every_replica(up, provider):
    risen = rise(up.url)
    provider.play(Script(["a", HANG]))
    async with aclosing(over_sse(up.url, "prompt", question())) as messages:
        await read_until_text(messages)
        assert risen("open_streams", service="llm") == risen("open_streams", service="prompt") == 1
        table = subprocess.check_output([HEADWATER, "status", "--url", up.url], text=True)
    rows = [line.split() for line in table.splitlines()[1:]]
    streams = {name: sorted(row[-1] for row in rows if row[0] == name) for name, *_ in rows}
    assert [streams[name] for name in ("llm", "prompt", "agent")] == [["1"], ["0", "1"], ["0"]]
    assert {(row[1], row[3]) for row in rows} == {("healthy", "running")}
    assert Scrape(up.url)("replica_up") == len(rows)
    await until(lambda: risen("cancels_total") == 2)


async def test_either_gateway_counts_each_stream_once(up, provider):
    before = Scrape(up.url)
    for _ in range(20):
        await all_of(over_sse(up.url, "prompt", question()))
    # The prompt service hears of an ending a moment after the caller does.
    ended = before("streams_total", service="prompt") + 20
    await until(lambda: Scrape(up.url)("streams_total", service="prompt") >= ended)
    for after in (Scrape(up.url) for _ in range(10)):
        for service in ("prompt", "llm"):
            labels = {"service": service}
            assert after("streams_total", **labels) - before("streams_total", **labels) == 20
        assert len({(s.name, *s.labels.items()) for s in after.samples}) == len(after.samples)


def test_figures_keep_coming_while_the_controller_is_stuck(up):
    replicas = min(Scrape(up.url)("replica_up") for _ in range(20))  # both gateways have a list
    [controller] = (p for p in up.descendants() if "ServeController" in " ".join(p.cmdline()))
    controller.suspend()
    try:
        assert Scrape(up.url)("replica_up") == replicas
        ran = subprocess.run([HEADWATER, "status", "--url", up.url], capture_output=True, text=True)
    finally:
        controller.resume()
    assert ran.returncode == 1
    assert "unknown" in ran.stdout


async def test_the_id_and_the_trace_cross_replicas_and_the_prompt_stays_out(
    up, provider, collector
):
    provider.play(quoting_refusal)
    headers = {"x-request-id": "across", "traceparent": TRACEPARENT}
    reply = httpx2.post(f"{up.url}/api/v1/prompt", json=question(SECRET), headers=headers)
    assert reply.headers["x-request-id"] == "across"
    for service in ("llm", "prompt"):
        up.wait_for(rf"\[across\] {service} failed", seconds=20)
    await until(lambda: len(collector.traced()) == 2)
    spans = collector.traced()
    assert spans["prompt"].parent_span_id.hex() == PARENT
    assert spans["llm"].parent_span_id == spans["prompt"].span_id
    assert SECRET not in up.stderr.read_text() + up.stdout.read_text()


async def test_a_new_replica_has_new_series_and_the_lost_stream_is_counted(up, provider):
    def counting():
        samples = Scrape(up.url).samples
        return {
            s.labels["replica"]
            for s in samples
            if s.name == "headwater_streams_total" and s.labels["service"] == "llm"
        }

    [old], risen = counting(), rise(up.url)
    provider.play(Script(["a", HANG]))
    messages = over_sse(up.url, "text-completion", {"prompt": "Hi", "streaming": True})
    await read_until_text(messages)
    up.replica("llm").kill()
    await all_of(messages)
    assert old not in counting()
    assert risen("lost_streams_total", service="gateway", called="llm") == 1
    await until(counting, seconds=90)
