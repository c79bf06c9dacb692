import subprocess
import sys

import pytest

from serve_app.config import Config, load_config
from serve_app.errors import SetupError

URL = "pulsar://localhost:6650"
PAIR = {"line": "1.7", "service": "agent"}


def section(**settings):
    return Config.checked({"pulsar": {"url": URL} | settings}).pulsar


def test_a_bare_url_serves_the_usual_topics_of_both_lines():
    routes = Config.checked({"pulsar": URL}).pulsar.routes()
    assert len(routes) == 10
    assert [(r.request, r.response, r.workspace) for r in routes if r.kind == "agent"] == [
        (f"non-persistent://tg/request/{name}", f"non-persistent://tg/response/{name}", workspace)
        for name, workspace in [("agent:default", None), ("agent:default:default", "default")]
    ]


def test_the_flag_and_the_variable_change_only_the_url(tmp_path, monkeypatch):
    file = tmp_path / "config.yaml"
    file.write_text(f"pulsar: {{url: '{URL}', topics: [{{line: 2.11, workspace: a, flow: b}}]}}")
    monkeypatch.setenv("HEADWATER_PULSAR", "pulsar://variable:1")
    assert load_config(str(file)).pulsar.url == "pulsar://variable:1"
    config = load_config(str(file), pulsar="pulsar+ssl://[::1]:6651,other")
    assert config.pulsar.url == "pulsar+ssl://[::1]:6651,other"
    assert config.pulsar.routes()[1].request == "non-persistent://tg/request/prompt:a:b"
    assert Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "localhost:6650"}, "must be pulsar://"),
        ({"url": "pulsar://"}, "must be pulsar://"),
        ({"url": "pulsar://localhost:99999"}, "must be pulsar://"),
        ({"url": "pulsar://me:hunter2@localhost"}, "no secret"),
        ({"token": "hunter2"}, "token: unknown key"),
        ({"tls_ca_file": "ca.pem"}, "need a pulsar\\+ssl"),
        ({"tls_key_file": "key.pem"}, "go together"),
        ({"topics": [{"line": "1.8"}]}, "'1.7' or '2.11'"),
        ({"topics": [{"line": "1.7", "request": "persistent://a/b/c"}]}, "needs a service"),
        ({"topics": [PAIR | {"request": "agent"}]}, "request: String should match"),
        ({"topics": [PAIR, {"line": "1.7"}]}, "named twice"),
        (
            {"topics": [PAIR | dict.fromkeys(["request", "response"], "persistent://a/b/c")]},
            "twice",
        ),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with pytest.raises(SetupError, match=cause) as raised:
        section(**settings)
    assert "hunter2" not in str(raised.value)


def test_a_token_file_is_checked_and_read_as_editors_save_it(tmp_path):
    file = tmp_path / "token"
    settings = section(token_file=str(file))
    with pytest.raises(SetupError, match="token_file: cannot read"):
        settings.check_files()
    file.write_text("\n")
    with pytest.raises(SetupError, match="is empty"):
        settings.check_files()
    file.write_bytes(b"\xef\xbb\xbfsecret\r\n")
    settings.check_files()
    assert settings.token() == "secret"


def test_the_application_loads_no_pulsar_and_has_a_bridge_only_when_asked():
    code = """if True:
        import sys
        from deployments import app, bridge
        from serve_app.config import Config
        assert bridge.attach(Config(), {}, None) == {}
        app.build({"pulsar": "pulsar://localhost:6650"})
        assert "pulsar" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
