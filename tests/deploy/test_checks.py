"""What `headwater up --address` refuses. No Ray starts."""

import pytest

from benchmarks.servers import free_port
from serve_app import launch
from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.launch.cluster import NODE_ENVIRONMENT
from serve_app.launch.preflight import check_node


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"RAY_AUTH_MODE": "disabled"}, "RAY_AUTH_MODE=token"),
        ({"RAY_SERVE_ENABLE_DIRECT_INGRESS": "1"}, "RAY_SERVE_ENABLE_DIRECT_INGRESS=0"),
        ({"HEADWATER_TOKEN": ""}, "set HEADWATER_TOKEN"),
        ({"OPENAI_API_KEY": ""}, "set OPENAI_API_KEY"),
    ],
)
def test_a_node_says_what_it_lacks(monkeypatch, change, cause):
    config = Config.checked({"host": "0.0.0.0", "model": "openai:gpt-4.1"})
    for name, value in (NODE_ENVIRONMENT | {"HEADWATER_TOKEN": "t", "OPENAI_API_KEY": "k"}).items():
        monkeypatch.setenv(name, value)
    assert check_node(config) == []
    monkeypatch.setenv(*next(iter(change.items())))
    with pytest.raises(SetupError, match=cause):
        check_node(config)


@pytest.mark.parametrize("address", ["", "head", "ray://127.0.0.1:10001", "127.0.0.1:99999"])
def test_an_address_of_another_form_is_refused(address):
    with pytest.raises(SetupError, match="takes the head's HOST:PORT"):
        launch.up(None, address=address)


def test_an_address_without_ray_is_refused_at_once():
    with pytest.raises(SetupError, match="Connection refused"):
        launch.up(None, address=f"127.0.0.1:{free_port()}")
