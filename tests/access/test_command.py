import json
from pathlib import Path

import pytest
from yarl import URL

from serve_app.access import local_servers
from serve_app.access.keys import KeyStore, NewKey
from serve_app.cli import key_places
from serve_app.client import Client, endpoint
from serve_app.errors import HeadwaterError
from serve_app.launch import demo
from tests.cli import conftest
from tests.client.support import vacated_url
from tests.support.provider import HANG, Script
from tests.support.server import Server
from tests.support.up import Up

run = conftest.run


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    for name in ("XDG_STATE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr(endpoint, "DEFAULT_URL", vacated_url())
    monkeypatch.setattr(key_places, "POLL_SECONDS", 0.0)


def announced(server):
    local_servers.announce(server.config.model_copy(update={"port": URL(server.url).port}))
    return server


def test_a_key_is_made_listed_and_revoked_before_the_server_starts(run, start, tmp_path):
    (tmp_path / "config.yaml").write_text(f"data: {tmp_path / 'data'}")
    flags = ["-w", "acme", "--role", "write", "--open-streams", 3]
    status, key, said = run("keys", "create", "ci", *flags, "--config", tmp_path / "config.yaml")
    assert (status, str(tmp_path / "data") in said) == (0, True)
    assert Client(start().url, token=key).models()
    where = ["--data", tmp_path / "data"]
    row = run("keys", "list", *where)[1].splitlines()[1].split()
    assert row[:7] + row[-1:] == [key[3:15], "ci", "acme", "write", "-", "-", "3", "active"]
    assert run("keys", "revoke", key.strip(), *where)[0] == 0
    assert json.loads(run("keys", "list", "--json", *where)[1])["revoked"]


def test_beside_its_server_the_command_needs_no_token_and_no_folder(run, start, monkeypatch):
    server = announced(start())
    monkeypatch.setattr(endpoint, "DEFAULT_URL", server.url)
    for name in ("first", "second"):
        assert Client(server.url, token=run("keys", "create", name)[1]).models()
    assert len(KeyStore(server.config.data).listed()) == 2


def test_any_other_server_is_asked(run, start, monkeypatch):
    server = start()
    monkeypatch.setattr(endpoint, "DEFAULT_URL", server.url)
    key = run("keys", "create", "--role", "admin", "-w", "acme")[1]
    status, _, said = run("keys", "create")
    assert (status, "HEADWATER_TOKEN" in said) == (1, True)
    monkeypatch.setenv("HEADWATER_TOKEN", key)
    assert json.loads(run("keys", "create", "b", "--json")[1])["workspace"] == "acme"
    assert run("keys", "revoke", "b")[0] == 0
    assert run("keys", "list")[1].count("revoked") == 1
    _, made, said = run("keys", "create")
    assert "is revoked when that is" in said
    assert run("keys", "revoke", key.strip())[2].endswith(f"made with it: {made[3:15]}.\n")


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_demo_gets_in_and_leaves_no_key_in_force(config, monkeypatch, capfd, has_keys):
    store = KeyStore(config.data)
    own = store.create(NewKey(name="own", workspace="acme"))["key"] if has_keys else ""
    monkeypatch.setenv("HEADWATER_TOKEN", own)
    Path(page := f"{config.data}.md").write_text("It closes the provider's stream.")
    monkeypatch.setattr(demo, "_pages", lambda: [page])
    with Server(config) as server:
        demo.show_demo(config, server.url)
    assert "Hello, world" in capfd.readouterr().out
    states = {key["name"]: key["revoked"] for key in store.listed()}
    assert states == ({"own": False, "demo": True} if has_keys else {})


def test_no_key_goes_unnoticed_where_the_running_server_does_not_look(run, start, tmp_path):
    assert run("keys", "create", "-u", vacated_url())[:2] == (1, "")
    server = announced(start())
    status, _, said = run("keys", "create")
    assert (status, server.url in said) == (1, True)
    assert not (tmp_path / "XDG_DATA_HOME").exists()
    assert "uses other keys" in run("keys", "create", "--data", tmp_path / "other")[2]


def test_with_no_server_the_key_goes_where_one_would_look(run, config, tmp_path):
    local_servers.announce(config)
    [note] = (tmp_path / "XDG_STATE_HOME").rglob("*.json")
    note.write_text(json.dumps(json.loads(note.read_text()) | {"process": "an earlier one"}))
    assert run("keys", "create")[0] == 0
    assert KeyStore(str(tmp_path / "XDG_DATA_HOME" / "headwater")).listed()


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["revoke"], "name the key"),
        (["revoke", "nobody"], "no key has"),
        (["revoke", "twin"], "several keys"),
        (["create", "--open-streams", "0"], "open_streams"),
        (["create", "-w", ""], "workspace"),
        (["list", "--role", "ask"], "are for"),
    ],
)
def test_a_mistake_is_one_line(run, tmp_path, argv, cause):
    for _ in range(2):
        run("keys", "create", "twin", "--data", tmp_path)
    status, out, said = run("keys", *argv, "--data", tmp_path)
    assert (status, out, said.count("\n")) == (1, "", 1)
    assert cause in said


@pytest.mark.integration
def test_revoking_ends_streams_on_both_gateways_of_a_real_server(run, provider, tmp_path):
    provider.play(Script(["first", HANG]))
    with Up(
        tmp_path, provider.settings() | {"scaling": {"services": {"gateway": {"replicas": 2}}}}
    ) as up:
        keys = [run("keys", "create", name, "-u", up.url)[1] for name in ("a", "b")]
        assert len(list(Path(up.data, "keys").iterdir())) == 2
        streams = [iter(Client(up.url, token=keys[0]).llm("a")) for _ in range(16)]
        for stream in streams:
            next(stream)
        assert run("keys", "revoke", "a", "-u", up.url)[0] == 0
        for stream in streams:
            with pytest.raises(HeadwaterError, match="revoked"):
                list(stream)
        assert Client(up.url, token=keys[1]).models()
