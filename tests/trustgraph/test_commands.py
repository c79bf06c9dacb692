import os
from contextlib import nullcontext

import pytest

from serve_app.cli import main, trustgraph
from serve_app.client import Client
from serve_app.events import Done, Text, Thought
from tests.support import server
from tests.support.server import Server
from tests.trustgraph.support import Admin, echo


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    kept = {k: v for k, v in os.environ.items() if not k.startswith("TRUSTGRAPH_")}
    monkeypatch.setattr(os, "environ", kept)


def test_llm_and_prompt_take_their_texts_as_they_stand(config, provider, capfd):
    provider.play(echo)
    os.environ["HEADWATER_TOKEN"] = "sesame"
    with Server(config, "prompt") as running:
        os.environ["TRUSTGRAPH_URL"] = f"{running.url}/"
        del os.environ["HEADWATER_TOKEN"]
        assert trustgraph.invoke_llm(["", "Hi"]) == 1
        assert "token" in capfd.readouterr().err
        assert trustgraph.invoke_llm(["Be brief.", "-t", "sesame", "-"]) == 0
        assert trustgraph.invoke_prompt(["question", "--no-streaming", "question=-"]) == 0
    assert capfd.readouterr().out == "Be brief.\n-\n-\n"


@pytest.fixture
def asked(config, monkeypatch):
    """What reaches the RAG services and the agent, through a real gateway with a flow `big`."""
    calls = []

    async def record(request, caller):
        calls.append(request.model_dump() | {"workspace": caller.workspace})
        for event in (Thought("Hm", last=True), Text("Answer"), Done()):
            yield event

    services = dict.fromkeys(("graph-rag", "document-rag", "agent"), record)
    monkeypatch.setattr(server, "in_process", lambda *_: nullcontext(services))
    with Server(config) as running:
        os.environ["HEADWATER_URL"] = running.url
        Admin(running.url).start_flow("big", model="big", **{"llm-rag-temperature": 0})
        yield calls


@pytest.mark.parametrize(
    ("command", "line", "fields"),
    [
        (
            trustgraph.invoke_graph_rag,
            "-q Why -C c -e 5 --triple-limit 0 -s 7 -p 3 --edge-limit 9 -x -f big -U alice",
            {"query": "Why", "collection": "c", "entity_limit": 5, "triple_limit": 30}
            | {"max_subgraph_size": 7, "max_path_length": 3, "workspace": "alice"}
            | {"model": "big", "temperature": 0},
        ),
        (
            trustgraph.invoke_document_rag,
            "--question=-x -w team --show-usage",
            {"query": "-x", "doc_limit": 10, "workspace": "team", "model": None},
        ),
        (
            trustgraph.invoke_agent,
            "-q Why -g a b -s ready -f big",
            {"group": ["a", "b"], "state": "ready", "model": "big", "temperature": None},
        ),
        (main, "ask Why -f big", {"model": "big", "workspace": "default"}),
        (main, "agent Why -w team", {"workspace": "team"}),
    ],
)
def test_the_flags_reach_the_service(asked, capfd, command, line, fields):
    assert command(line.split()) == 0
    assert capfd.readouterr().out == "Answer\n"
    assert {name: asked[0][name] for name in fields} == fields


def test_the_agent_shows_its_steps_only_when_asked(asked, capfd):
    for flags, steps in (([], ""), (["-v"], "Thought: Hm\n")):
        trustgraph.invoke_agent(["-q", "Why", *flags])
        assert capfd.readouterr().err == steps


def test_the_client_takes_its_workspace_from_the_environment(asked):
    os.environ["HEADWATER_WORKSPACE"] = "team"
    assert Client().agent("Why").text() == "Answer"
    assert asked[0]["workspace"] == "team"
