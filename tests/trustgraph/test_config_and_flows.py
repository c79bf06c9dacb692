import json
from pathlib import Path

import pytest

from tests.support.provider import answer
from tests.support.server import Server
from tests.trustgraph.support import Admin, echo, soon


def sent(admin, template_id, **fields):
    reply = admin.call("prompt", id=template_id, variables={"question": "Q"}, **fields)
    return reply["error"]["message"] if "error" in reply else reply["response"]


def test_a_stored_template_comes_before_a_file_and_that_before_a_built_in(admin, config, provider):
    provider.play(echo)
    file = Path(config.data, "workspaces/default/templates/question.jinja")
    file.parent.mkdir(parents=True)
    file.write_text("---\nsystem: Own.\n---\nfile")
    admin.put("prompt", "system", "About {{ question }}.")
    soon(lambda: sent(admin, "question") == "About Q.\n\nOwn.\nfile")
    admin.put("prompt", "template.question", {"prompt": "stored"})
    soon(lambda: sent(admin, "question") == "About Q.\nstored")
    assert sent(admin, "question", workspace="team") == "Q"
    assert sent(admin, "question", user="alice") == "About Q.\nstored"
    admin.delete("prompt", "template.question")
    soon(lambda: sent(admin, "question").endswith("file"))


def test_what_is_set_works_at_once_and_after_a_restart(admin, config, provider):
    provider.play(echo)
    admin.put("prompt", "template.kg-synthesis", {"prompt": "mine"})
    admin.put("prompt", "template.new", {"prompt": "{{ question }}!"})
    admin.start_flow("big", model="big")
    assert sent(admin, "new", flow="big") == "Q!"
    with Server(config, "prompt") as again:
        assert sent(Admin(again.url), "kg-prompt", flow="big") == "mine"
    assert json.loads(admin.get("prompt", "template-index")) == ["kg-synthesis", "new"]


def test_json_lines_keep_what_fits(admin, provider):
    record = {"prompt": "x", "response-type": "jsonl", "schema": {"type": "integer"}}
    admin.put("prompt", "template.lines", record)
    provider.play(answer('```jsonl\n1\n"a"\n{oops\n2\n12', finish="length"))
    assert admin.call("prompt", id="lines")["object"] == "[1,2]"
    assert "response_format" not in provider.calls[0].body


@pytest.mark.parametrize(
    ("kind", "key", "record", "cause"),
    [
        ("prompt", "template.a", {"prompt": "{% include 'x' %}"}, "'include' is not supported"),
        ("prompt", "system", "{{ a|random }}", "filter 'random'"),
        ("prompt", "template.a", {"text": "x"}, "`prompt`"),
        ("tool", "a", {"type": "python", "function": "os:getcwd"}, "'python' is not served"),
        ("tool", "a", {"type": "structured-query"}, "'structured-query' is not served"),
        ("tool", "a", {"type": "text-completion", "model": "openai:other"}, "unknown model"),
        ("tool", "a", {"type": "prompt"}, "template"),
        ("mcp", "a", {"url": "http://127.0.0.1/", "command": ["true"]}, "command: unknown key"),
        ("mcp", "a", {"url": "http://127.0.0.1/", "token_variable": "A"}, "unknown key"),
        ("mcp", "a", {"url": "file:///notes"}, "http://"),
        ("flows", "a", {}, "start-flow"),
    ],
)
def test_a_bad_value_is_refused_and_nothing_is_put(admin, kind, key, record, cause):
    values = [
        {"type": "notes", "key": "a", "value": "1"},
        {"type": kind, "key": key, "value": json.dumps(record)},
    ]
    error = admin.call("config", operation="put", values=values)["error"]
    assert (error["type"], error["code"]) == ("config-error", "invalid-request")
    assert cause in error["message"]
    assert admin.get("notes", "a") is None


def test_a_token_is_never_shown_and_follows_its_entry_to_no_other_address(admin, config):
    admin.put("mcp", "a", {"url": "http://127.0.0.1/a", "auth-token": "sesame"})
    assert "sesame" not in json.dumps(admin.call("config", operation="config"))
    shown = json.loads(admin.get("mcp", "a"))
    assert "error" in admin.put("mcp", "a", shown | {"url": "http://127.0.0.1/b"})
    assert "error" not in admin.put("mcp", "a", shown | {"remote-name": "b"})
    (file,) = Path(config.data, "workspaces/default/config").iterdir()
    assert "sesame" in file.read_text()


def test_a_flow_sets_what_the_request_leaves_open(admin, provider):
    def asked(path="flow/calm/service/text-completion", **fields):
        assert "error" not in admin.call(path, prompt="Hi", **fields)
        return provider.calls[-1].body["model"], provider.calls[-1].body.get("temperature")

    admin.start_flow("calm", **{"llm-model": "big-1", "temperature": "0.25", "graph": "llm"})
    assert asked() == asked(user="alice") == ("big-1", 0.25)
    assert asked(model="openai:mock") == ("mock", 0.25)
    assert asked("text-completion") == ("mock", None)
    assert "exists" in admin.start_flow("calm")["error"]["message"]
    assert "unknown flow" in sent(admin, "question", flow="calm", workspace="team")

    admin.start_flow("default", model="big")
    assert asked("text-completion") == ("big-1", None)
    for name in ("calm", "default"):
        admin.call("flow", operation="stop-flow", flow_id=name)
    assert asked("text-completion") == ("mock", None)
    assert "unknown flow" in sent(admin, "question", flow="calm")


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("flow", {"parameters": {"model": "openai:other"}}, "unknown model"),
        ("flow", {"parameters": {"base_url": "http://127.0.0.1/"}}, "unknown parameter"),
        ("flow", {"parameters": {"temperature": "hot"}}, "temperature:"),
        ("flow", {"parameters": "[1]"}, "parameters:"),
        ("flow", {"flow-id": "a/b"}, "flow-id:"),
        ("flow", {"operation": "stop-flow"}, "unknown flow"),
        ("flow", {"operation": "put-blueprint"}, "not served"),
        ("config", {"operation": "getvalues-all-ws"}, "not served"),
        ("config", {"operation": "get"}, "keys:"),
        ("flow/default/service/structured-query", {}, "not served"),
        ("flow/default/service/agent", {"question": "Q", "pattern": "supervisor"}, "not served"),
        ("flow/default/service/graph-rag", {"query": "Q", "graph": "urn:g"}, "not served"),
        ("flow", {"parameters": {"graph": "slow"}}, "fast or llm"),
        ("iam", {}, "not served"),
    ],
)
def test_what_is_not_served_says_so(admin, path, body, cause):
    reply = admin.call(path, **{"operation": "start-flow", "flow-id": "a"} | body)
    assert cause in reply["error"]["message"]
