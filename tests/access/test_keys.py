import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.access import routes
from serve_app.access.keys import KeyStore, NewKey, id_in
from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.gateway.access import Access
from tests.access.support import TOKEN, As, make_key
from tests.trustgraph.knowledge.support import polled


async def status_becomes(caller, status):
    await polled(lambda: caller.get("models"), lambda reply: reply.status == status)


async def test_the_first_key_closes_every_gateway_for_good(start):
    one, other = start(), start()
    assert (await As(other, "anything").get("models")).status == 200
    key = (await As(one, None).post("keys", role="admin")).json
    assert (await As(one, None).get("models")).status == 401
    assert (await As(other, key).get("models", workspace="other")).status == 403  # not ignored
    assert (await As(other, key).send("DELETE", "keys", params={"id": key["id"]})).json["revoked"]
    await status_becomes(As(one, key), 401)
    for server in (one, other, start()):
        assert (await As(server, None).get("models")).status == 401


async def test_no_file_holds_the_key(start):
    server = start()
    key = make_key(server)
    [file] = Path(server.config.data, "keys").iterdir()
    assert key["key"].rpartition("_")[2] not in file.read_text()
    assert file.stat().st_mode & 0o077 == 0
    [listed] = (await As(server, key).get("keys")).json["keys"]
    assert listed | {"key": key["key"]} == key
    assert listed.keys().isdisjoint({"key", "sha256"})


async def test_keys_that_cannot_be_read_admit_only_the_operator(start, monkeypatch):
    server = start()
    monkeypatch.setenv("HEADWATER_TOKEN", TOKEN)
    with_token = start()
    key, folder = make_key(server), Path(server.config.data, "keys")
    assert (await As(server, key).get("models")).status == 200
    folder.rename(folder.with_name("away"))
    folder.write_text("no folder")
    await status_becomes(As(server, key), 503)
    assert (await As(server, None).get("models")).status == 503
    assert (await As(with_token, TOKEN).get("models")).status == 200
    folder.unlink()
    folder.with_name("away").rename(folder)
    await status_becomes(As(server, key), 200)
    shutil.rmtree(folder)
    await status_becomes(As(server, key), 401)
    assert (await As(server, None).get("models")).status == 401


async def test_a_damaged_key_is_refused_and_keeps_the_server_closed(start, config):
    key = KeyStore(config.data).create(NewKey())
    Path(config.data, "keys", f"{key['id']}.json").write_text("{")
    server = start()
    assert [(await As(server, each).get("models")).status for each in (key, None)] == [401, 401]
    assert (await As(server, make_key(server)).get("models")).status == 200


def test_a_key_lets_a_server_listen_beyond_loopback(tmp_path):
    config = Config.checked({"host": "0.0.0.0", "data": str(tmp_path)})
    with pytest.raises(SetupError, match="headwater keys create"):
        Access(config)
    KeyStore(config.data).create(NewKey())
    Access(config)


async def test_a_key_in_the_server_s_variable_stays_a_key(start, config, monkeypatch):
    key = KeyStore(config.data).create(NewKey(workspace="acme"))
    monkeypatch.setenv("HEADWATER_TOKEN", key["key"])
    server = start()
    caller = As(server, key)
    assert (await caller.get("models")).status == 200
    assert (await caller.get("keys")).status == 403
    assert (await caller.get("models", workspace="other")).status == 403
    KeyStore(config.data).revoke(key["id"])
    await status_becomes(caller, 401)
    with pytest.raises(SetupError, match="holds an API key"):
        Access(config.model_copy(update={"data": f"{config.data}-other"}))


async def test_a_key_is_revoked_with_its_maker(start):
    server = start()
    root = make_key(server)
    leaked, sibling = [(await As(server, root).post("keys", role="admin")).json for _ in range(2)]
    child = (await As(server, leaked).post("keys", role="admin")).json
    grandchild = (await As(server, child).post("keys")).json
    reply = await As(server, root).send("DELETE", "keys", params={"id": leaked["id"]})
    assert sorted(reply.json["also_revoked"]) == sorted([child["id"], grandchild["id"]])
    late = KeyStore(server.config.data).create(NewKey(workspace="acme"), made_by=child["id"])
    for key in (leaked, child, grandchild, late):
        reply = await As(server, key).get("models")
        assert (reply.status, "revoked" in reply.text) == (401, True)
    listed = (await As(server, sibling).get("keys")).json["keys"]
    assert {key["id"] for key in listed if not key["revoked"]} == {root["id"], sibling["id"]}
    Path(server.config.data, "keys", f"{root['id']}.json").unlink()
    await status_becomes(As(server, sibling), 401)


async def test_a_page_of_another_origin_can_read_when_to_retry(start, http):
    origin = "https://chat.example"
    server = start(allowed_origins=[origin])
    async with http.get(f"{server.url}/api/v1/models", headers={"origin": origin}) as reply:
        assert "retry-after" in reply.headers["access-control-expose-headers"]


async def test_a_mistyped_operation_is_not_blamed_on_the_role_alone(start):
    server = start()
    caller = As(server, make_key(server, "ask"))
    assert "not served" in (await caller.post("config", operation="lsit")).text
    assert "not served" not in (await caller.post("config", operation="put")).text


async def test_an_admin_key_manages_its_own_workspace_alone(start, monkeypatch):
    server = start()
    own, other = make_key(server), make_key(server, workspace="other", name="theirs")
    admin = As(server, own)
    made = (await admin.post("keys", name="new", workspace="default")).json
    assert (made["workspace"], made["role"], made["made_by"]) == ("acme", "ask", own["id"])
    assert {key["id"] for key in (await admin.get("keys")).json["keys"]} == {own["id"], made["id"]}
    for which, status in ((other["id"], 404), ("theirs", 404), ("../keys/a", 404), ("new", 200)):
        assert (await admin.send("DELETE", "keys", params={"id": which})).status == status
    for body in ({"role": "root"}, {"name": "a\nb"}, {"shares": "a"}, {"limits": {"a": 1}}):
        assert (await admin.post("keys", **body)).status == 400
    monkeypatch.setattr(routes, "MAX_KEYS_MADE_BY_KEYS", 1)
    assert (await admin.post("keys")).status == 403


@pytest.mark.parametrize("limited_by", ["key", "config"])
async def test_making_keys_does_not_lift_a_limit(start, limited_by):
    limits = {"requests_per_minute": 5}
    server = start(limits=limits if limited_by == "config" else {})
    admin = As(server, make_key(server, limits=limits if limited_by == "key" else {}))
    assert (await admin.post("keys", limits={"requests_per_minute": 99})).status == 403
    child = As(server, (await admin.post("keys", role="admin")).json)
    grandchild = As(server, (await child.post("keys")).json)
    assert [(await grandchild.get("models")).status for _ in range(3)] == [200, 200, 429]


@given(st.integers(0, 80), st.text("0f_./\n", min_size=1, max_size=3))
def test_only_a_whole_key_has_an_id(place, added):
    token = f"hw_{'a' * 12}_{'b' * 64}"
    assert id_in(token) == "a" * 12
    assert id_in(token[:place] + added + token[place:]) is None
