"""The store under races, kills and time. Most of this needs no model."""

import asyncio
import os
import shutil
from contextlib import aclosing
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from serve_app.knowledge import collection as collections
from serve_app.knowledge import writing
from serve_app.knowledge.documents import Document, Passage
from serve_app.knowledge.rows import Cut, rows_of
from serve_app.knowledge.store import Store
from serve_app.knowledge.writing import Writer

WHERE = ("default", "default")


def document(name, *texts):
    cut = Cut(Document(name, name, ()), str(hash(texts)), [Passage("", text) for text in texts])
    return rows_of([cut], np.ones((len(texts), 4), np.float32), {})


def data_files(config):
    return list(Path(config.data).rglob("data/*.lance"))


@pytest.fixture
def store(config):
    return Store(config)


@pytest.fixture
async def writer(store):
    async with aclosing(Writer(store)) as writer:
        yield writer


async def test_writes_that_wait_share_a_commit_and_the_last_wins(store, writer, stored):
    files = [document("a", "1", "2", "3"), document("b", "4"), document("a", "5")]
    await asyncio.gather(*(writer.put(*WHERE, rows, replaces=False) for rows in files))
    assert await stored("text") == [{"text": "5"}, {"text": "4"}]
    before = (await store.find(*WHERE)).edition.version
    await asyncio.gather(*(writer.put(*WHERE, document(n, n), replaces=False) for n in "cde"))
    assert (await store.find(*WHERE)).edition.version == before + 1


@pytest.mark.parametrize("lengths", [(2, 5), (5, 2)])
async def test_two_that_add_one_document_do_not_mix(config, stored, lengths):
    rivals = [await Store(config).find_or_create(*WHERE, 4) for _ in lengths]
    for rival, length in zip(rivals, lengths, strict=True):
        await rival.add(document("a", *[str(length)] * length))
    assert await stored("text") == [{"text": str(lengths[1])}] * lengths[1]


async def test_servers_that_create_a_collection_at_once_lose_nothing(config, store):
    async def write(name, me):
        async with aclosing(Writer(Store(config))) as writer:
            await writer.put("default", name, document(me, me), replaces=False)

    for name in "abcdef":
        await asyncio.gather(*(write(name, me) for me in "123"))
        assert await (await store.find("default", name)).count_documents() == 3


@pytest.mark.parametrize("replacement", [[], ["new"]], ids=["deleted", "replaced"])
async def test_triples_saved_late_bring_nothing_back(store, writer, stored, replacement):
    rows = document("a", "old", "older")
    await writer.put(*WHERE, rows, replaces=False)
    behind = await store.find(*WHERE)
    if replacement:
        await writer.put(*WHERE, document("a", *replacement), replaces=True)
    else:
        await writer.delete_document(store.place(*WHERE), "a")
    await behind.save_extracted(rows["key"].to_pylist(), {"old": [], "older": []})
    left = [{"text": text, "extracted": None} for text in replacement]
    assert await stored("text", "extracted") == left


async def test_a_burst_joins_its_files_and_copies_each_row_once(config, store, monkeypatch):
    monkeypatch.setattr(writing, "WRITES_PER_JOIN", 4)
    async with aclosing(Writer(store)) as writer:
        for number in range(24):
            await writer.put(*WHERE, document(str(number), os.urandom(20_000).hex()), False)
    sizes = sorted(file.stat().st_size for file in data_files(config))
    assert len(sizes) == 24 + 6
    assert sum(sizes[24:]) <= sum(sizes[:24])


@pytest.mark.parametrize("restarted", [False, True])
async def test_deleted_text_leaves_the_disk(config, store, writer, stored, monkeypatch, restarted):
    def on_disk():
        files = (file for file in Path(config.data).rglob("*") if file.is_file())
        return any(b"classified" in file.read_bytes() for file in files)

    # So small a share of its file that LanceDB would not rewrite it unasked.
    collection = await store.find_or_create(*WHERE, 4)
    await collection.add(document("kept", *map(str, range(50))))
    await collection.add(document("gone", "classified"))
    await collection.compact()
    assert on_disk()
    if restarted:
        await writer.delete_document(store.place(*WHERE), "gone")
        await writer.aclose()
    monkeypatch.setattr(writing, "COMPACTION_SECONDS", 0.05)
    monkeypatch.setattr(collections, "KEEP_OLD_FILES", timedelta(seconds=0.1))
    async with aclosing(Writer(store) if restarted else writer) as writer, asyncio.timeout(20):
        if not restarted:
            await writer.delete_document(store.place(*WHERE), "gone")
        while len(data_files(config)) > 1:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    assert not on_disk()
    assert len(await stored("key")) == 50


@pytest.mark.parametrize("removals", [3, 4])
async def test_a_collection_is_whole_or_gone_at_each_step_of_its_deletion(
    config, store, writer, removals
):
    for name in "ab":
        await writer.put(*WHERE, document(name, name), replaces=False)
    for file in sorted(Path(config.data).rglob("_versions/*"), reverse=True)[:removals]:
        file.unlink()
    collection = await Store(config).find(*WHERE)
    assert await collection.count_documents() == 2 if removals < 4 else collection is None
    await writer.put(*WHERE, document("c", "c"), replaces=False)
    assert await (await store.find(*WHERE)).count_documents() == (3 if removals < 4 else 1)


async def test_a_collection_of_format_1_opens(config, stored, ingest, search):
    """Never make this fixture again: it stands for what users have stored."""
    shutil.copytree(Path(__file__).with_name("format-1"), config.data)
    [best, *_] = await search("Where does the river rise?")
    assert (best.document_id, best.title) == ("wend.md", "The Wend")
    assert best.text == "The Wend > Source\nThe Wend rises on Harter Fell."
    imported, *prose = await stored("triples", "extracted")
    [triple] = imported["triples"]
    assert (triple["s"], triple["s_rdf"]) == ("Wend", "<http://example.org/Wend>")
    rises = {"s": "Wend", "p": "rises on", "o": "Harter Fell", "o_is_entity": True}
    assert [row["extracted"] for row in prose] == [[rises], None]
    wend = "# The Wend\n## Source\nThe Wend rises on Harter Fell.\n## Mouth\nIt ends at Saltby."
    assert (await ingest("wend.md", wend))["status"] == "unchanged"
    assert (await ingest("wend.md", wend + " It is tidal."))["status"] == "replaced"


async def test_a_write_waits_for_company_only_while_some_may_come(store, writer, monkeypatch):
    monkeypatch.setattr(writing, "COMPANY_SECONDS", 3600)
    with writer.expecting(*WHERE), writer.expecting(*WHERE):
        with writer.expecting(*WHERE):
            put = asyncio.create_task(writer.put(*WHERE, document("a", "1"), replaces=False))
            await asyncio.sleep(0.1)
            assert await store.find(*WHERE) is None
        await asyncio.wait_for(put, 20)


async def test_a_delete_does_not_wait_for_a_burst_to_end(store, writer):
    async def upload(name):
        while True:
            await writer.put(*WHERE, document(name, "words"), replaces=False)
            first_done.set()

    first_done = asyncio.Event()
    uploads = [asyncio.create_task(upload(str(number))) for number in range(16)]
    await first_done.wait()
    await writer.delete_document(store.place(*WHERE), "0")
    for task in uploads:
        task.cancel()
    assert (await store.find(*WHERE)).edition.version < 10
