import ast
import subprocess
import sys
from pathlib import Path

import pytest

import serve_app

NAMES = {
    *("Client", "AsyncClient", "Stream", "AsyncStream"),
    *("LlmClient", "PromptClient", "DocumentRagClient", "GraphRagClient", "AgentClient"),
    *("HeadwaterError", "Unreachable", "Disconnected"),
    *("Event", "Started", "Text", "Reasoning", "Progress", "Source", "Sources", "Result"),
    *("ToolCall", "Thought", "Action", "Observation", "Hop", "Triple", "Done", "Failed"),
    *("GraphRagRequest", "SearchRequest", "AgentRequest", "ListRequest", "DeleteRequest", "Tool"),
    *("Caller", "Message", "LlmRequest", "PromptRequest", "DocumentRagRequest", "IngestRequest"),
}


def test_the_public_names():
    assert set(serve_app.__all__) == NAMES <= set(dir(serve_app))
    assert all(getattr(serve_app, name) for name in NAMES)
    with pytest.raises(AttributeError, match="Nothing"):
        _ = serve_app.Nothing


def test_type_checkers_see_the_same_names():
    nodes = ast.walk(ast.parse(Path(serve_app.__file__).read_text()))
    assert {node.asname for node in nodes if isinstance(node, ast.alias) and node.asname} == NAMES


def test_the_clients_load_neither_ray_nor_pydantic():
    code = "import sys; from serve_app import AsyncClient, Client, LlmClient; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "aiohttp" in loaded
    assert not loaded & {"ray", "pydantic", "starlette"}
