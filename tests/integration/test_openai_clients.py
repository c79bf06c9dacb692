"""OpenAI's package for Node and LangChain, unmodified. Its Python package has tests/openai_api."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.openai_api.support import calling, serving
from tests.support.provider import Script, answer

pytestmark = pytest.mark.integration

PEERS = Path(os.environ.get("PEERS_HOME") or Path.home() / ".cache/stream-peers")
SCRIPTS = Path(__file__).with_name("openai_clients")
EXPECTED = {
    "whole": "Hello [1].",
    "pieces": ["Hello", " [1]."],
    "tokens": 10,
    "with_tool": "I see rain in Oslo",
    "cited": "Hello [1].\n\n**Sources**\n\n- [1] Kiln manual, manual.md",
    "broken": "one ",
    "raised": True,
    "refused": "n",
    "dimensions": 384,
    "length": 1,
}


def model(call):
    last = call.body["messages"][-1]
    if last["role"] == "tool":
        return answer("I see ", last["content"])
    if tools := call.body.get("tools"):
        return calling("Oslo", name=tools[0]["function"]["name"])
    if "response_format" in call.body:
        return answer('{"city": "Oslo"}')
    return Script(["one "]) if last["content"] == "Break" else answer("Hello", " [1].")


@pytest.fixture
def run(provider, tmp_path):
    provider.play(model)
    with serving(provider, tmp_path) as server:
        settings = {
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "OPENAI_API_KEY": "any",
            "PATH": f"{PEERS}/openai-node/node/bin:{os.environ['PATH']}",
        }
        yield lambda *command: json.loads(
            subprocess.check_output(command, env=settings, timeout=120)
        )


def test_the_node_package(run):
    assert run("node", SCRIPTS / "node.mjs", PEERS / "openai-node") == EXPECTED


def test_langchain(run):
    seen = run(PEERS / "langchain/bin/python", SCRIPTS / "with_langchain.py")
    assert seen == EXPECTED | {"structured": ["Oslo"] * 3}
