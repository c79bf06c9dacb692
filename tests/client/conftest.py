import asyncio
from functools import partial

import pytest

from serve_app import AsyncClient, AsyncStream, Client


class Driven:
    """An async client or stream behind the blocking one's face, so that one suite checks both."""

    def __init__(self, runner, inner):
        self.runner, self.inner = runner, inner

    def __getattr__(self, name):
        def method(*args, **kwargs):
            outcome = getattr(self.inner, name)(*args, **kwargs)
            if isinstance(outcome, AsyncStream):
                return Driven(self.runner, outcome)
            return self.runner.run(outcome)

        return method

    def __iter__(self):
        async def all_events():
            return [event async for event in self.inner]

        return iter(self.runner.run(all_events()))


def _driven(runner, *args, **kwargs):
    return Driven(runner, AsyncClient(*args, **kwargs))


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield Client if request.param == "blocking" else partial(_driven, runner)
