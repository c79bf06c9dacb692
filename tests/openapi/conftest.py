import pytest

from serve_app.config import Config
from tests.openapi.support import TOKEN
from tests.support.server import Server


@pytest.fixture(scope="module")
def gateway(running_provider, tmp_path_factory):
    """It has a token, since making a key would close an open server to the calls that follow."""
    data = str(tmp_path_factory.mktemp("data"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADWATER_TOKEN", TOKEN)
        with Server(Config.checked(running_provider.settings() | {"data": data})) as server:
            yield server
