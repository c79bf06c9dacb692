import re
from contextlib import aclosing

import httpx2
import pytest

from serve_app.cli import main
from serve_app.observability.census import Deployment, Replica, status
from serve_app.observability.exposition import exposition
from tests.observability.support import (
    DASHBOARD,
    Scrape,
    dashboard_queries,
    question,
    quoting_refusal,
    rise,
)
from tests.support.provider import HANG, Script, answer
from tests.support.rules import read_until_text
from tests.support.server import Server
from tests.support.wire import all_of, over_sse, until


@pytest.mark.parametrize("service", ["prompt", "llm"])
async def test_an_answer_counts_once_in_each_service(url, provider, service):
    risen, labels = rise(url), {"service": service, "model": "main"}
    provider.play(Script([0.06, "a", 0.3, "b", *answer().steps]))
    await all_of(over_sse(url, "prompt", question()))
    assert risen("streams_total", **labels) == 1
    assert risen("first_token_seconds_count", **labels) == 1
    assert risen("first_token_seconds_bucket", le="0.05", **labels) == 0
    assert risen("token_gap_seconds_count", **labels) == 1
    assert risen("token_gap_seconds_bucket", le="+Inf", **labels) == 1
    assert risen("token_gap_seconds_sum", **labels) > 0.1
    assert [risen("tokens_total", direction=way, **labels) for way in ("in", "out")] == [3, 7]
    assert risen("open_streams") == risen("errors_total") == risen("cancels_total") == 0


async def test_a_stream_is_open_until_its_caller_leaves(url, provider, capfd):
    risen = rise(url)
    provider.play(Script(["a", HANG]))
    async with aclosing(over_sse(url, "prompt", question())) as messages:
        await read_until_text(messages)
        assert risen("open_streams", service="llm", model="main") == 1
        open_now = Scrape(url)("open_streams", service="llm")
        assert main(["status", "--url", url]) == 0
    assert re.search(
        rf"(?m)^llm +healthy +\d+ +running +\S+ +{open_now:g}$", capfd.readouterr().out
    )
    await until(lambda: risen("open_streams") == 0)
    assert risen("cancels_total", service="llm") == risen("cancels_total", service="prompt") == 1
    assert risen("errors_total") == 0


async def test_a_fallback_counts_though_both_models_have_one_name(url, provider):
    risen = rise(url)
    provider.play(lambda call: answer("a") if provider.calls[1:] else quoting_refusal(call))
    await all_of(over_sse(url, "prompt", question()))
    assert risen("fallbacks_total") == risen("fallbacks_total", model="main", fallback="spare") == 1
    assert risen("tokens_total", service="llm", model="spare", direction="out") == 7
    assert risen("open_streams", model="main") == risen("open_streams", model="spare") == 0


async def test_errors_count_by_code_and_callers_cannot_make_up_labels(url, provider):
    risen = rise(url)
    provider.play(quoting_refusal)
    await all_of(over_sse(url, "prompt", question(model="spare")))
    await all_of(over_sse(url, "prompt", question(model="made-up", workspace="made-up")))
    await all_of(over_sse(url, "made-up", {}))
    assert risen("errors_total", service="llm", model="spare", code="provider") == 1
    assert risen("errors_total", service="prompt", model="unknown", code="not-found") == 1
    assert risen("responses_total", status="404") == 2
    assert "made-up" not in Scrape(url).text


@pytest.mark.parametrize("path", ["/metrics", "/api/v1/status"])
def test_the_token_guards_them(config, monkeypatch, path):
    monkeypatch.setenv("HEADWATER_TOKEN", "sesame")
    with Server(config, "llm") as server:
        assert httpx2.get(server.url + path).status_code == 401
        assert httpx2.get(server.url + path, headers={"authorization": "Bearer sesame"}).is_success


def test_a_silent_replica_is_shown_as_such_and_not_as_idle():
    census = [Deployment("llm", "unhealthy", [Replica("r1", "running", None, None, None)])]
    samples = [line for line in exposition(census).splitlines() if not line.startswith(b"#")]
    assert samples == [b'headwater_replica_up{replica="r1",service="llm"} 0.0']
    assert status(census)["services"][0]["replicas"][0]["open_streams"] is None


def test_the_dashboard_names_only_metrics_and_labels_that_exist(url):
    httpx2.get(f"{url}/healthz")
    samples = Scrape(url).samples
    assert set(re.findall(r"headwater_\w+", DASHBOARD.read_text())) <= {s.name for s in samples}
    for query in dashboard_queries():
        [name] = re.findall(r"headwater_\w+", query)
        grouped = {label for by in re.findall(r"by \((.*?)\)", query) for label in by.split(", ")}
        assert grouped <= {label for s in samples if s.name == name for label in s.labels}, query
