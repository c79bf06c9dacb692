from contextlib import ExitStack

import aiohttp
import pytest

from serve_app.access import keyring
from serve_app.config import Config
from serve_app.gateway import app
from tests.access.support import TOKEN
from tests.support.server import Server


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(keyring, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(app, "_LAST_WORDS_SECONDS", 0.2)


@pytest.fixture(scope="session")
def whole(running_provider, tmp_path_factory):
    """Every service, with a token, for the tests that can share a server."""
    settings = {
        "data": str(tmp_path_factory.mktemp("shared") / "data"),
        "agent": {"mcp_origins": ["https://tools.example"], "step_format": "markers"},
        "limits": {"overload": {"max_lag": None}},
    }
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HEADWATER_TOKEN", TOKEN)
            config = Config.checked(running_provider.settings() | settings)
            server = stack.enter_context(Server(config))
        yield server


@pytest.fixture
def start(provider, tmp_path):
    """Starts a gateway with `llm` alone. All of a test's gateways have the same data."""
    with ExitStack() as stack:

        def start(**settings):
            settings = provider.settings() | {"data": str(tmp_path / "data")} | settings
            return stack.enter_context(Server(Config.checked(settings), "llm"))

        yield start


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session
