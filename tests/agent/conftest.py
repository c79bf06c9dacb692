from contextlib import AsyncExitStack

import pytest

from serve_app.agent.service import open_service
from serve_app.config import Config
from serve_app.requests import AgentRequest, Caller
from serve_app.service import ending_once
from serve_app.wiring import in_process
from tests.agent.support import in_turn
from tests.support.wire import all_of


class Agent:
    def __init__(self, service, provider):
        self.service, self.provider = ending_once(service), provider

    def stream(self, *replies, workspace="default", question="How?", **fields):
        self.provider.play(in_turn(*replies))
        return self.service(AgentRequest(question=question, **fields), Caller(workspace=workspace))

    async def __call__(self, *replies, **fields):
        """The events of a run in which the model gives these replies."""
        return await all_of(self.stream(*replies, **fields))


@pytest.fixture
async def agent_with(config, provider):
    """Opens an agent with these settings. It has no RAG services, which are slow to open."""
    async with in_process(config, "prompt") as services, AsyncExitStack() as stack:

        async def agent_with(*tools, **settings):
            changed = config.model_dump() | {"agent": {"tools": tools, **settings}}
            opening = open_service(Config.checked(changed), services["llm"], None, None)
            return Agent(await stack.enter_async_context(opening), provider)

        yield agent_with
