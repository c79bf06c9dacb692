import shutil

import pytest

from serve_app.knowledge.changes import COLUMNS, changes_since
from serve_app.knowledge.store import Store


@pytest.fixture
def find(config):
    store = Store(config)
    return lambda: store.find("default", "default")


async def test_only_what_changed_is_read(ingest, find):
    await ingest("a.md", "## One\nfirst\n## Two\nsecond")
    await ingest("b.md", "stays")
    first = await changes_since(await find(), None)
    assert (first.added.column_names, len(first.added), first.removed) == (COLUMNS, 3, [])
    assert first.stamp.is_current(await find())

    await ingest("a.md", "shorter")
    assert not first.stamp.is_current(await find())
    second = await changes_since(await find(), first.stamp)
    old = [row["key"] for row in first.added.to_pylist() if row["document_id"] == "a.md"]
    assert sorted(second.removed) == sorted(old)
    assert second.added["text"].to_pylist() == ["a\nshorter"]

    await (await find()).compact()
    assert not second.stamp.is_current(await find())
    third = await changes_since(await find(), second.stamp)
    assert (third.added.column_names, len(third.added), third.removed) == (COLUMNS, 0, [])


async def test_a_collection_made_again_is_noticed(config, ingest, find):
    await ingest("a.md", "first")
    first = await changes_since(await find(), None)
    shutil.rmtree(config.data)
    await ingest("b.md", "second")
    collection = await find()
    assert collection.edition.version == first.stamp.edition.version
    assert not first.stamp.is_current(collection)
    second = await changes_since(collection, first.stamp)
    assert second.removed == first.added["key"].to_pylist()
    assert second.added["text"].to_pylist() == ["b\nsecond"]
