from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.config import Config, load_config
from serve_app.errors import SetupError
from serve_app.storage import path_name


@pytest.fixture
def written(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding)
        return str(tmp_path / "config.yaml")

    return write


def test_flags_win_over_variables_and_those_over_the_file(written, monkeypatch):
    path = written("port: 1\nhost: localhost\nmodel: openai:file")
    monkeypatch.setenv("HEADWATER_PORT", "2")
    monkeypatch.setenv("HEADWATER_MODEL", "openai:variable")
    config = load_config(path, model="openai:flag", host=None)
    assert (config.host, config.port, config.model_named(None).name) == ("localhost", 2, "flag")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(written, encoding):
    assert load_config(written("data: /srv/données\r\n", encoding)).data == "/srv/données"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot: 1", "prot: unknown key"),
        ("port: many", "port: Input should be a valid integer"),
        ("model: gpt-4", "'gpt-4' is not PROVIDER:NAME"),
        ("models: {fast: {id: 'openai:a', window: 1}}", "models.fast.window: unknown key"),
        ("allowed_origins: ['*']", "allowed_origins.0"),
        ("port: [", "is not YAML"),
        ("- port", "must hold settings"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(written, text, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        load_config(written(text))
    assert "\n" not in str(caught.value)


def test_the_window_is_set_for_each_model():
    config = Config.checked(
        {"models": {"openai:big": {"context_window": 99_000}, "openai:b": None}}
    )
    assert [model.window for model in config.models.values()] == [2048, 99_000, 8192]


@pytest.mark.parametrize("path", sorted(Path("configs").glob("headwater*.yaml")), ids=str)
def test_the_example_configs_load(path):
    assert load_config(str(path)).models


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_stay_apart_and_inside_their_folder(one, other):
    assert (path_name(one).lower() == path_name(other).lower()) == (one == other)
    assert path_name(one).replace("-", "").replace("_", "").isalnum()
    assert path_name(one) == one or path_name(path_name(one)) != path_name(one)
