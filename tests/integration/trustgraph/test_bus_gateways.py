"""The stock gateway of each line, on a broker, with the bridge in place of its processors."""

import asyncio
import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx2
import pytest

from benchmarks.peers.trustgraph import stack
from serve_app.config import Config
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.storage import workspace_uri
from serve_app.trustgraph.bus.bridge import open_bridge
from serve_app.trustgraph.bus.broker import schemas_of
from serve_app.trustgraph.bus.records import REQUESTS_1_7, RESPONSES_1_7
from serve_app.trustgraph.bus.settings import Topics
from serve_app.wiring import in_process
from tests.agent.support import act, in_turn
from tests.bus.support import any_broker, served
from tests.support.provider import DROP, Script, answer
from tests.support.rules import REQUESTS

pytestmark = pytest.mark.integration
TOKENS = ["On ", "Harter", " ", "\n", "Fell ", "🌊"]
ANSWER = "".join(TOKENS)
DOCUMENT = b"# The Wend\n\nThe river Wend rises on Harter Fell."
AUTH = {"1.7": {}, "2.11": {"authorization": "Bearer tg_test"}}


@contextmanager
def bridge_in_a_thread(config):
    ready, stop = threading.Event(), threading.Event()

    async def run():
        async with in_process(config) as services, open_bridge(config, services, 1) as status:
            file = IngestRequest(
                document_id="wend.md", filename="wend.md", content=DOCUMENT, collection="rules"
            )
            await collect(services["library"](file, Caller()))
            await served(status)
            ready.set()
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    try:
        while not ready.wait(0.1):
            assert thread.is_alive()
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def broker_url(running_provider, tmp_path_factory):
    data = str(tmp_path_factory.mktemp("data"))
    templates = Path(workspace_uri(data, "default"), "templates")
    templates.mkdir(parents=True)
    (templates / "facts.jinja").write_text("---\nresponse-type: json\n---\nFacts, please.")
    with any_broker() as url:
        config = Config.checked(running_provider.settings() | {"data": data, "pulsar": url})
        with bridge_in_a_thread(config):
            yield url


class Gateway:
    def __init__(self, line, url):
        self.line, self.url = line, url

    def whole(self, kind, body):
        path = f"{self.url}/api/v1/flow/default/service/{kind}"
        return httpx2.post(path, json=body, headers=AUTH[self.line], timeout=30).json()

    async def stream(self, kind, body):
        request = body | {"streaming": True}
        async with (
            asyncio.timeout(30),
            aiohttp.ClientSession() as http,
            http.ws_connect(f"{self.url}/api/v1/socket") as socket,
        ):
            if self.line == "2.11":
                await socket.send_json({"type": "auth", "token": "tg_test"})
                assert (await socket.receive_json())["type"] == "auth-ok"
            envelope = {"id": "a", "service": kind, "flow": "default", "request": request}
            await socket.send_json(envelope)
            frames = [await socket.receive_json()]
            while not frames[-1]["complete"]:
                frames.append(await socket.receive_json())
        return [frame.get("response", frame) for frame in frames]

    def text_key(self, kind, streaming):
        if kind == "agent":
            return "content" if streaming or self.line == "2.11" else "answer"
        if kind.endswith("-rag") and streaming and self.line == "1.7":
            return "chunk"
        return "text" if kind == "prompt" else "response"


@pytest.fixture(scope="module", params=["1.7", "2.11"])
def gateway(request, broker_url):
    with stack.gateway(request.param, broker_url) as url:
        yield Gateway(request.param, url)


@pytest.fixture(params=REQUESTS)
def kind(request, provider):
    provider.play(answer(*["Final Answer: "] * (request.param == "agent"), *TOKENS, gap=0.01))
    return request.param


def test_a_whole_answer(gateway, kind, provider):
    reply = gateway.whole(kind, REQUESTS[kind])
    assert reply[gateway.text_key(kind, streaming=False)] == ANSWER
    if kind.endswith("-rag"):
        assert "rises on Harter Fell" in provider.calls[-1].prompt


async def test_a_streamed_answer(gateway, kind):
    frames = await gateway.stream(kind, REQUESTS[kind])
    chunks = [frame.get(gateway.text_key(kind, streaming=True), "") for frame in frames]
    assert "".join(chunks) == ANSWER
    assert len(list(filter(None, chunks))) >= 4
    if gateway.line == "1.7" and kind.endswith("-rag"):
        assert frames[-1] == {"response": ANSWER}
    if gateway.line == "2.11":
        assert frames[-1]["out_token"] == 7
        if kind == "graph-rag":
            assert [source["uri"] for source in frames[-1]["sources"]] == ["wend.md"]


async def test_an_agent_shows_its_steps(gateway, provider):
    provider.play(in_turn(act("search_documents", query="Wend"), "Final Answer: On the fell."))
    told = {}
    for frame in await gateway.stream("agent", REQUESTS["agent"]):
        step = frame["chunk_type" if gateway.line == "1.7" else "message_type"]
        told[step] = told.get(step, "") + frame.get("content", "")
    assert list(told) == ["thought", "action", "observation", "answer"]
    assert told["answer"] == "On the fell."


def test_a_json_template_gives_an_object(gateway, provider):
    provider.play(answer('{"river":', ' "Wend"}'))
    reply = gateway.whole("prompt", {"id": "facts", "variables": {}})
    assert json.loads(reply["object"]) == {"river": "Wend"}
    assert "text" not in reply


async def test_a_failure_midway_is_the_last_frame(gateway, provider):
    provider.play(Script(["Half", 0.05, DROP]))
    first, last = await gateway.stream("document-rag", REQUESTS["document-rag"])
    assert first[gateway.text_key("document-rag", streaming=True)] == "Half"
    assert last["error"]["type"] == "document-rag-error"


PRINT_SCHEMAS = """
import json, sys, trustgraph.schema as records
from pulsar.schema import JsonSchema
infos = [JsonSchema(getattr(records, name)).schema_info() for name in sys.argv[1:]]
print(json.dumps([[i.name(), i.schema_type().name, i.schema()] for i in infos]))
"""


def test_the_1_7_schemas_are_those_that_trustgraph_registers():
    routes = Topics(line="1.7").routes()
    names = [side[r.kind]["name"] for r in routes for side in (REQUESTS_1_7, RESPONSES_1_7)]
    command = [stack.home("1.7") / "bin/python", "-P", "-c", PRINT_SCHEMAS, *names]
    theirs = json.loads(subprocess.check_output(command))
    ours = [schema.schema_info() for route in routes for schema in schemas_of(route)]
    assert len(theirs) == 10
    assert [[i.name(), i.schema_type().name, i.schema()] for i in ours] == theirs
