import json
from pathlib import Path

import pytest

from serve_app.config import Config
from tests.support.provider import Script, answer
from tests.support.server import Server


@pytest.fixture
def stocked(run, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEADWATER_URL", server.url)
    Path("mill.md").write_text("# Tarn Mill\n\nTarn Mill was built by Edda Voss.")
    Path("voss.md").write_text("# Edda Voss\n\nEdda Voss was born in Kelby.")
    assert run("ingest", "mill.md", "voss.md")[0] == 0
    return Path.cwd()


def test_documents_and_collections_are_listed_and_deleted(run, stocked):
    assert run("docs", "collections")[1] == "default\t2 documents\t2 passages\n"
    status, _, err = run("docs", "delete", "absent.md", "mill.md")
    assert status == 1
    assert "absent.md" in err
    assert run("docs")[1] == f"{stocked / 'voss.md'}\tEdda Voss\t1 passage\n"
    assert run("docs", "delete-collection", "default")[2] == "Deleted default, with 1 document\n"
    assert run("docs", "collections")[:2] == (0, "")
    assert run("docs", "delete")[0] == run("search", "mill")[0] == 1


def test_search_and_graph_answers_show_their_passages(run, stocked):
    question = "Where was the builder of Tarn Mill born?"
    assert "    Tarn Mill was built by Edda Voss." in run("search", question, "-n", "1")[1]
    lines = run("search", question, "--graph", "--json")[1].splitlines()
    assert {json.loads(line)["title"] for line in lines} == {"Tarn Mill", "Edda Voss"}
    status, out, err = run("ask", question, "--graph")
    assert (status, out) == (0, "Hello, world\n")
    assert "-> edda voss -> [" in err.lower()


def test_the_agent_s_steps_go_to_stderr(run, stocked, provider):
    provider.play(answer("Thought: Easy", " enough.\nFinal Answer: Kel", "by"))
    assert run("agent", "Where?") == (0, "Kelby\n", "Thought: Easy enough.\n")
    assert run("agent", "Where?", "--quiet") == (0, "Kelby\n", "")


def test_models_tries_each_model_itself(run, provider, config):
    provider.play(lambda call: Script([b"no"], 401) if call.body["model"] == "b" else answer("OK"))
    models = {name: {"id": f"openai:{name}", "base_url": provider.url} for name in "ab"}
    models["b"]["fallback"] = ["a"]
    with Server(Config.checked({"model": "a", "models": models}), "llm") as server:
        status, out, _ = run("models", "-u", server.url)
    working, broken = out.splitlines()
    assert status == 1
    assert working.startswith("a (default)\topenai:a\tfirst token in ")
    assert broken.startswith("b\topenai:b\tfailed: ")
    assert "401" in broken
