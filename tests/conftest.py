import asyncio
import os
from types import SimpleNamespace

import pytest
import uvicorn.server
from hypothesis import settings

from serve_app.config import Config
from tests.support.provider import Provider
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_outside_settings():
    """A developer's own keys and settings never reach a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("HEADWATER_", "OPENAI_")):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def servers_stop_briskly():
    """uvicorn polls at 0.1 s, twice in each shutdown, and hundreds of tests have their own."""
    brisk = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 10)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.server, "asyncio", SimpleNamespace(**brisk))
        yield


@pytest.fixture(scope="session")
def running_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def config(provider, tmp_path):
    return Config.checked(provider.settings() | {"data": str(tmp_path / "data")})


@pytest.fixture
def server(config):
    with Server(config) as server:
        yield server
