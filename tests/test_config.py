from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.config import SERVICES, Config, load_config
from serve_app.errors import SetupError
from serve_app.storage import path_name
from serve_app.wiring import BLUEPRINTS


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
        ("service_models: {rag: a}", "'a' is not in models"),
        ("{model: 'a:b', service_models: {rag: 'a:b'}}", "'rag' is not one of llm, prompt"),
        ("models: {'a:b': {fallback: [c]}}", "models.a:b.fallback: 'c' is not in models"),
        ("models: {'a:b': {fallback: ['a:b']}}", "circle: a:b -> a:b"),
        ("models: {'a:b': {fallback: ['a:c']}, 'a:c': {fallback: ['a:b']}}", "a:b -> a:c -> a:b"),
        ("models: {'a:b': {generator: acme.py}}", "is not FILE.py:FUNCTION"),
        ("models: {'vllm-engine:b': {options: {tensor_parallel_size: two}}}", "tensor_parallel"),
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


def test_every_service_can_have_a_model():
    assert set(SERVICES) == set(BLUEPRINTS)


def test_each_fallback_is_followed_by_its_own_and_none_comes_twice():
    lists = {"a": "bd", "b": "cd", "c": "", "d": ""}
    models = {name: {"id": "x:y", "fallback": list(names)} for name, names in lists.items()}
    assert Config(model="a", models=models).fallback_order("a") == list("abcd")


@pytest.mark.parametrize(
    ("engines", "devices", "gpus"),
    [
        ([], [], 0),
        ([{}], [[0]], 1),
        ([{"tensor_parallel_size": 2, "pipeline_parallel_size": 2}, {}], [[0, 1, 2, 3], [4]], 5),
        ([{"device_ids": [0]}, {"device_ids": [0]}], [[0], [0]], 1),
        ([{"device_ids": []}], [[]], 0),
    ],
)
def test_engines_get_gpus_of_their_own(engines, devices, gpus):
    config = Config(models={f"vllm-engine:{n}": {"options": o} for n, o in enumerate(engines)})
    assert (list(config.engine_devices.values()), config.gpus) == (devices, gpus)


@pytest.mark.parametrize("path", sorted(Path("configs").glob("headwater*.yaml")), ids=str)
def test_the_example_configs_load(path):
    config = load_config(str(path))
    assert Config.model_validate_json(config.model_dump_json()).model_dump() == config.model_dump()


@given(st.text(min_size=1), st.text(min_size=1))
def test_names_stay_apart_and_inside_their_folder(one, other):
    assert (path_name(one).lower() == path_name(other).lower()) == (one == other)
    assert path_name(one).replace("-", "").replace("_", "").isalnum()
    assert path_name(one) == one or path_name(path_name(one)) != path_name(one)


def test_a_model_is_meant_by_its_key_or_by_an_id_or_name_that_it_alone_has():
    ids = {"a": "openai:b", "b": "openai:twin", "c": "ollama:twin", "d": "ollama:qwen3:8b"}
    config = Config.checked({"model": "a", "models": {k: {"id": id} for k, id in ids.items()}})
    meant = {None: "a", "b": "b", "ollama:twin": "c", "qwen3:8b": "d", "twin": None, "x": None}
    assert {name: config.model_key(name) for name in meant} == meant
