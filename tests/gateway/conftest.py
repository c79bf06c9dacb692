from contextlib import ExitStack

import aiohttp
import pytest

from serve_app.config import Config
from tests.support.server import Server


@pytest.fixture
def start(provider, tmp_path):
    """Starts a gateway with these settings, and the services that need no embedding model."""
    with ExitStack() as stack:

        def start(**settings):
            config = Config.checked(provider.settings() | {"data": str(tmp_path)} | settings)
            return stack.enter_context(Server(config, "prompt"))

        yield start


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session
