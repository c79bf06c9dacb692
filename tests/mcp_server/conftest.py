from contextlib import ExitStack

import pytest

from serve_app.config import Config
from tests.mcp_server.support import TOKEN, store
from tests.support.server import Server

ZOO = [
    {"id": "otters", "title": "Otters", "text": "Otters eat fish in the River Wye."},
    {"id": "wye", "title": "The Wye", "text": "The River Wye rises in Wales."},
]


@pytest.fixture(scope="package")
def zoo(running_provider, tmp_path_factory):
    """A server with a token, and one collection."""
    settings = running_provider.settings() | {"data": str(tmp_path_factory.mktemp("data"))}
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HEADWATER_TOKEN", TOKEN)
            server = stack.enter_context(Server(Config.checked(settings)))
        store(server, ZOO)
        yield server
