import pytest

from serve_app.config import DEFAULT_MODEL, Config
from serve_app.requests import AgentRequest, Caller
from serve_app.wiring import in_process
from tests.agent.support import observations, python_tool, story
from tests.support.up import SMALL_MODEL
from tests.support.wire import all_of


@pytest.mark.parametrize(
    "model", [SMALL_MODEL, pytest.param(DEFAULT_MODEL, marks=pytest.mark.integration)]
)
async def test_a_local_model_completes_a_run_with_a_tool(model, tmp_path):
    settings = {"model": model, "data": str(tmp_path), "agent": {"tools": [python_tool("add")]}}
    async with in_process(Config.checked(settings), "agent") as services:
        request = AgentRequest(question="What is 3170 plus 4289?", temperature=0, max_tokens=200)
        events = await all_of(services["agent"](request, Caller()))
    assert observations(events) == ["7459"]
    kind, text = story(events)[-1]
    assert (kind, events[-1].finish_reason) == ("answer", "stop")
    if model == DEFAULT_MODEL:  # the smaller one makes the call, but misreports its result
        assert "7459" in text
