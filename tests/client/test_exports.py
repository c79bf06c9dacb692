import ast
from pathlib import Path

import pytest

import serve_app

NAMES = {
    *("Client", "HeadwaterError", "Unreachable"),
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
