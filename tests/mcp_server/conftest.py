import json
import urllib.request

import pytest

from serve_app.config import Config
from tests.support.server import Server

ZOO = [
    {"id": "otters", "title": "Otters", "text": "Otters eat fish in the River Wye."},
    {"id": "wye", "title": "The Wye", "text": "The River Wye rises in Wales."},
]


@pytest.fixture(scope="package")
def zoo(running_provider, tmp_path_factory):
    """An open server with one collection."""
    data = str(tmp_path_factory.mktemp("data"))
    with Server(Config.checked(running_provider.settings() | {"data": data})) as server:
        upload = f"{server.url}/api/v1/documents?filename=zoo.jsonl&collection=zoo"
        urllib.request.urlopen(upload, "\n".join(map(json.dumps, ZOO)).encode()).close()
        yield server
