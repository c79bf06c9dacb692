import pytest

from serve_app.config import Config
from serve_app.stored import watching
from tests.support.server import Server
from tests.trustgraph.support import Admin, with_a_second_model


@pytest.fixture
def config(provider, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.02)
    return Config.checked(with_a_second_model(provider) | {"data": str(tmp_path / "data")})


@pytest.fixture
def admin(config):
    with Server(config, "prompt") as server:
        yield Admin(server.url)
