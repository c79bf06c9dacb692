import subprocess
import sys

import httpx2
import pytest

from serve_app.errors import SetupError
from serve_app.observability.tracing import exporter_names, open_spans
from tests.observability.support import (
    PARENT,
    SECRET,
    TRACEPARENT,
    Collector,
    question,
    quoting_refusal,
)
from tests.support.server import Server

OPEN_A_SERVICE = """
import asyncio, sys, serve_app.gateway.app
from serve_app.config import Config
from serve_app.wiring import in_process
async def main():
    async with in_process(Config.model_validate_json(sys.argv[1]), "llm"):
        print([name for name in sys.modules if name.startswith("opentelemetry")])
asyncio.run(main())
"""


@pytest.fixture
def ask(config, monkeypatch):
    """Asks one question of a server, and gives the collector once the server has stopped."""

    def ask(**headers):
        with Collector() as collector:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
            with Server(config, "prompt") as server:
                httpx2.post(f"{server.url}/api/v1/prompt", json=question(SECRET), headers=headers)
        return collector

    return ask


def test_spans_continue_the_callers_trace(ask):
    spans = ask(traceparent=TRACEPARENT, **{"x-request-id": "r-1"}).traced()
    assert spans["prompt"].parent_span_id.hex() == PARENT
    assert spans["llm"].parent_span_id == spans["prompt"].span_id
    attributes = {each.key: each.value for each in spans["llm"].attributes}
    assert attributes["headwater.request_id"].string_value == "r-1"
    assert attributes["gen_ai.usage.output_tokens"].int_value == 7
    assert [event.name for event in spans["llm"].events] == ["first token"]


def test_a_failure_is_marked_without_its_text_in_a_trace_of_its_own(ask, provider):
    provider.play(quoting_refusal)
    collector = ask(traceparent="nonsense")
    llm, prompt = sorted(collector.spans, key=lambda span: span.name)
    assert (llm.trace_id, prompt.parent_span_id) == (prompt.trace_id, b"")
    assert llm.status.code == prompt.status.code == llm.status.STATUS_CODE_ERROR
    assert SECRET.encode() not in collector.received


def test_a_caller_that_does_not_sample_gets_no_spans(ask):
    assert not ask(traceparent=TRACEPARENT[:-1] + "0").spans


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"SERVICE_NAME": "x", "EXPORTER_OTLP_METRICS_ENDPOINT": "x"}, []),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "x"}, ["otlp_proto_http"]),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "EXPORTER_OTLP_PROTOCOL": "grpc"}, ["otlp_proto_grpc"]),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "TRACES_EXPORTER": "none"}, []),
        ({"EXPORTER_OTLP_ENDPOINT": "x", "SDK_DISABLED": "TRUE"}, []),
        ({"TRACES_EXPORTER": "console, otlp"}, ["console", "otlp_proto_http"]),
    ],
)
def test_the_usual_variables_choose_the_exporter(monkeypatch, variables, names):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    assert exporter_names() == names


async def test_an_exporter_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "pigeon")
    with pytest.raises(SetupError, match="pigeon"):
        await open_spans().__aenter__()


def test_nothing_is_imported_when_spans_are_off(config):
    command = [sys.executable, "-c", OPEN_A_SERVICE, config.model_dump_json()]
    assert subprocess.check_output(command, text=True) == "[]\n"
