import pytest

from serve_app.config import Config
from tests.support import rules
from tests.support.server import Server


@pytest.fixture(scope="module")
def url(running_provider, tmp_path_factory):
    settings = rules.settings(running_provider) | {"data": str(tmp_path_factory.mktemp("data"))}
    with Server(Config.checked(settings)) as server:
        rules.load_documents(server.url)
        yield server.url


class TestInOneProcess(rules.StreamRules):
    pass
