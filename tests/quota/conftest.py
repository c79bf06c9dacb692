from contextlib import ExitStack

import pytest

from serve_app.config import Config
from tests.support.server import Server


@pytest.fixture
def start(provider, config):
    """Starts a gateway on the test's data, with the services that need no embedding model."""
    with ExitStack() as stack:

        def start(*services, **settings):
            given = Config.checked(provider.settings() | {"data": config.data} | settings)
            return stack.enter_context(Server(given, *(services or ["prompt"])))

        yield start
