"""A real Prometheus scrapes the gateway, and answers the dashboard's queries."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
import yaml

from benchmarks.servers import free_port
from tests.observability.support import Scrape, dashboard_queries, question, quoting_refusal
from tests.support.provider import answer

PROMETHEUS = Path(sys.prefix, "integration/prometheus/bin/prometheus")
pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not PROMETHEUS.exists(), reason="Prometheus is not installed"),
]


@pytest.fixture
def query(url, tmp_path):
    """Two jobs scrape the one gateway, as two gateways of one application would be scraped."""
    target = {"static_configs": [{"targets": [url.removeprefix("http://")]}]}
    jobs = [{"job_name": name, "scrape_interval": "1s", **target} for name in "ab"]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": jobs}))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        for name, value in {"$__rate_interval": "1m", "$service": ".*", "$model": ".*"}.items():
            expression = expression.replace(name, value)
        with suppress(httpx2.ConnectError):
            reply = httpx2.get(f"http://{address}/api/v1/query", params={"query": expression})
            if reply.status_code != 503:
                return [
                    float(r["value"][1]) for r in reply.raise_for_status().json()["data"]["result"]
                ]
        return []

    with subprocess.Popen([PROMETHEUS, f"--web.listen-address={address}"], cwd=tmp_path) as process:
        yield query
        process.terminate()


def test_every_query_has_an_answer_and_two_targets_do_not_double_it(url, provider, query):
    provider.play(lambda call: quoting_refusal(call) if "fail" in call.prompt else answer("a", "b"))
    unanswered, deadline = dashboard_queries(), time.monotonic() + 60
    [silent] = (each for each in unanswered if "1 - " in each)
    unanswered.remove(silent)
    while unanswered or query("count(up == 1)") != [2]:
        assert time.monotonic() < deadline, unanswered
        for text in ("Hi", "fail"):
            httpx2.post(f"{url}/api/v1/prompt", json=question(text))
        unanswered = [each for each in unanswered if not any(v >= 0 for v in query(each))]
        time.sleep(0.5)
    assert query(silent) == []
    [replicas] = (e for e in dashboard_queries() if "replica_up" in e and e != silent)
    assert (
        sum(query(replicas)) == Scrape(url)("replica_up") == sum(query("headwater_replica_up")) / 2
    )
