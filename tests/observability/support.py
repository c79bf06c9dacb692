import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.provider import Script

DASHBOARD = Path(__file__).parents[2] / "configs/grafana-dashboard.json"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
SECRET = "my-private-diagnosis"


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def quoting_refusal(call):
    return Script([json.dumps({"error": {"message": f"bad: {call.prompt}"}}).encode()], 500, {})


def question(text="Hi", **fields):
    return {"id": "question", "variables": {"question": text}, "streaming": True, **fields}


class Scrape:
    def __init__(self, url):
        self.text = httpx2.get(f"{url}/metrics", timeout=10).raise_for_status().text
        self.samples = [s for f in text_string_to_metric_families(self.text) for s in f.samples]

    def __call__(self, name, **labels):
        return sum(
            sample.value
            for sample in self.samples
            if sample.name == f"headwater_{name}" and labels.items() <= sample.labels.items()
        )


def rise(url):
    """How much a metric has risen since this call."""
    before = Scrape(url)
    return lambda name, **labels: Scrape(url)(name, **labels) - before(name, **labels)


class Collector(ThreadingHTTPServer):
    """Takes OTLP over HTTP, on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            self.server.received += body
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.spans += [s for scope in resource.scope_spans for s in scope.spans]
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.spans, self.received = f"http://127.0.0.1:{self.server_port}", [], b""
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def traced(self):
        return {span.name: span for span in self.spans if span.trace_id.hex() == TRACE}
