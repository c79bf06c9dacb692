import asyncio
import json
from pathlib import Path

import pytest
from pyarrow import fs

from serve_app.errors import HeadwaterError
from serve_app.stored import folders, store
from serve_app.stored.store import Store, read_snapshot

FORMAT_1 = {
    "format": 1,
    "entries": [
        {"type": "t", "key": "kept", "value": "é", "version": 1},
        {"type": "t", "key": "gone", "value": None, "version": 2},
    ],
}


@pytest.fixture(params=["disk", "bucket"])
def data(request, tmp_path, monkeypatch):
    if request.param == "bucket":
        files = fs._MockFileSystem()

        def in_bucket(uri):
            files.create_dir(path := uri.strip("/"))
            return folders._InBucket(files, path)

        monkeypatch.setattr(store, "folder_at", in_bucket)
    return str(tmp_path)


def files_in(data):
    return list(Path(data, "workspaces/default/config").iterdir())


async def test_gateways_that_write_at_once_lose_nothing(tmp_path):
    async def write(name):
        own = Store(str(tmp_path))
        for n in range(15):
            after = await own.change("default", lambda _, n=n: {("t", f"{name}{n}"): "v"})
            assert f"{name}{n}" in after.of("t")
        await own.aclose()

    await asyncio.gather(*map(write, "abcd"))
    assert len(read_snapshot(str(tmp_path), "default", None).of("t")) == 60
    assert len(files_in(tmp_path)) <= 4


def test_writers_that_saw_the_same_state_are_merged(data):
    store._write(read_snapshot(data, "w", None), {("t", "a"): "1", ("t", "b"): "1"})
    seen = read_snapshot(data, "w", None)
    store._write(seen, {("t", "a"): None})
    store._write(seen, {("t", "c"): "2"})
    merged = read_snapshot(data, "w", None)
    assert merged.of("t") == {"b": "1", "c": "2"}
    assert read_snapshot(data, "w", merged) is merged
    assert read_snapshot(data, "other", None).types == {}


def test_it_is_for_its_owner_alone_and_a_deleted_secret_is_gone(tmp_path):
    for value in ("sesame", None):
        store._write(read_snapshot(str(tmp_path), "default", None), {("mcp", "a"): value})
        (file,) = files_in(tmp_path)
        assert file.stat().st_mode & 0o077 == file.parent.stat().st_mode & 0o077 == 0
    assert "sesame" not in file.read_text()


def test_a_write_that_fails_changes_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    store._write(read_snapshot(str(tmp_path), "default", None), {("t", "a"): "1"})
    before = files_in(tmp_path)
    monkeypatch.setattr(folders.os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        store._write(read_snapshot(str(tmp_path), "default", None), {("t", "a"): "2"})
    assert files_in(tmp_path) == before


async def test_format_1_opens_and_a_later_or_damaged_file_is_never_overwritten(tmp_path, caplog):
    file = tmp_path / "workspaces/default/config/0000000002-a.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(FORMAT_1))
    assert read_snapshot(str(tmp_path), "default", None).types == {"t": {"kept": "é"}}
    for content, cause in (('{"format": 2}', "later version"), ('{"form', "damaged")):
        file.write_text(content)
        with pytest.raises(HeadwaterError, match="config cannot be read"):
            await (own := Store(str(tmp_path))).change("default", lambda _: {("t", "a"): "1"})
        await own.aclose()
        assert cause in caplog.text and files_in(tmp_path) == [file]
