import pytest

from serve_app.config import Config
from tests.support.server import Server


@pytest.fixture
def config(provider, tmp_path):
    """`main` falls back to `spare`, which is the same model under another key."""
    model = {"id": "openai:mock", "base_url": provider.url, "retries": 0}
    models = {"main": model | {"fallback": ["spare"]}, "spare": model}
    return Config.checked({"model": "main", "models": models, "data": str(tmp_path)})


@pytest.fixture
def url(config):
    with Server(config, "prompt") as server:
        yield server.url
