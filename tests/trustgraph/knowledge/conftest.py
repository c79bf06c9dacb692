import pytest

from serve_app.config import Config
from tests.support.server import Server
from tests.trustgraph.knowledge.support import User


@pytest.fixture(scope="package")
def shared_server(running_provider, tmp_path_factory):
    data = str(tmp_path_factory.mktemp("data"))
    config = Config.checked(running_provider.settings() | {"data": data})
    with Server(config, "library", "graph-rag", "document-rag") as server:
        yield server


@pytest.fixture
def user(shared_server, provider, tmp_path):
    """In a workspace of its own."""
    return User(shared_server, tmp_path.name)
