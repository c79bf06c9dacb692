import asyncio
import shutil
import subprocess
import sys
from contextlib import aclosing
from datetime import timedelta
from pathlib import Path

import lancedb
import pytest

from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Progress
from serve_app.knowledge import collection as collections
from serve_app.knowledge import store, writing
from serve_app.knowledge.embedding import fetch
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.requests import Caller, IngestRequest
from serve_app.storage import workspace_uri


def sections(count, word="note"):
    return "".join(f"## Part {number}\n{word}\n" for number in range(count))


async def test_ingesting_again_skips_or_replaces(ingest, search):
    added = {"document_id": "a.md", "status": "added", "passages": 3}
    assert await ingest("a.md", sections(3)) == added
    assert await ingest("a.md", sections(3)) == added | {"status": "unchanged"}
    assert len(await search("note")) == 3
    assert await ingest("a.md", "Shorter") == added | {"status": "replaced", "passages": 1}
    assert [source.text for source in await search("note")] == ["a\nShorter"]


async def test_ids_stay_text(ingest, search):
    names = ["/a/x.md", "/b/x.md", "o'brien.md", "x' OR 'a.md'='a.md", "back\\'.md", "%東京_.md"]
    for status in ("added", "replaced"):
        for name in names:
            assert (await ingest(name, status))["status"] == status
    assert sorted(source.document_id for source in await search("x")) == sorted(names)


async def test_workspaces_and_collections_are_apart(ingest, search):
    places = [("a", "w"), ("A", "w"), ("../a", "w"), ("a", "../w")]
    for place in places:
        await ingest("same.txt", repr(place), *place)
    for place in places:
        assert [source.text for source in await search("x", *place)] == [f"same\n{place!r}"]


async def test_many_first_ingests_at_once(ingest, search):
    await asyncio.gather(*(ingest(f"{number}.md", sections(2)) for number in range(40)))
    assert len(await search("note")) == 80


WRITER = """
import asyncio, sys
from serve_app.config import Config
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process

async def main(data, me):
    async with in_process(Config.checked({"data": data}), "library") as services:
        print(flush=True), input()
        for collection in "abcd":
            for name in ("shared.md", f"{me}.md"):
                content = f"## Part\\nby {me}\\n" * int(me)
                file = dict(document_id=name, filename=name, content=content, collection=collection)
                await collect(services["library"](IngestRequest(**file), Caller()))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_processes_that_write_at_once_leave_whole_documents(config, search):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, config.data, me, **pipes)
        for me in "25"
    ]
    await asyncio.gather(*(writer.stdout.readline() for writer in writers))
    await asyncio.gather(*(writer.communicate(b"\n") for writer in writers))
    assert [writer.returncode for writer in writers] == [0, 0]
    for collection in "abcd":
        found = await search("by", collection)
        shared = [source.text[-1] for source in found if source.document_id == "shared.md"]
        assert shared in (["2"] * 2, ["5"] * 5)
        assert len(found) == len(shared) + 7


async def test_a_caller_who_leaves_midway_keeps_the_old_document(library, ingest, search):
    await ingest("a.md", "Old")
    request = IngestRequest(document_id="a.md", filename="a.md", content=sections(200))
    async with aclosing(library(request, Caller())) as events:
        assert isinstance(await anext(events), Progress)
    assert [source.text for source in await search("note")] == ["a\nOld"]


async def test_a_collection_compacts_itself(config, ingest, search, monkeypatch):
    monkeypatch.setattr(writing, "WRITES_PER_COMPACTION", 4)
    for number in range(5):
        await ingest(f"{number}.md", f"word{number}")
    database = await lancedb.connect_async(f"{workspace_uri(config.data, 'default')}/collections")
    table = await database.open_table("default")
    assert (await table.stats())["fragment_stats"]["num_fragments"] == 2
    assert (await table.index_stats("text_idx")).num_indexed_rows == 4
    for number in range(5):
        assert (await search(f"word{number}"))[0].document_id == f"{number}.md"


async def test_replaced_text_leaves_the_disk_once_writes_stop(config, ingest, search, monkeypatch):
    monkeypatch.setattr(writing, "QUIET_SECONDS", 0.01)
    for module in (writing, collections):
        monkeypatch.setattr(module, "KEEP_OLD_FILES", timedelta(seconds=0.3))
    for text in ("one", "two", "three"):
        await ingest("a.md", text)
    async with asyncio.timeout(20):
        while len(list(Path(config.data).rglob("data/*.lance"))) > 1:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    assert [source.text for source in await search("three")] == ["a\nthree"]


async def test_a_collection_removed_by_hand_starts_afresh(config, ingest, search):
    for word in ("first", "second"):
        assert (await ingest("a.md", word))["status"] == "added"
        assert [source.text for source in await search(word)] == [f"a\n{word}"]
        shutil.rmtree(config.data)


async def test_another_embedding_model_is_refused(config, ingest, search):
    other = config.model_copy(update={"embedding": EmbeddingConfig(id="local:other/model")})
    await store.Store(other, 384).find_or_create("default", "default")
    for attempt in (ingest("a.md", "words"), search("words")):
        with pytest.raises(HeadwaterError, match=r"set embedding\.id to local:other/model"):
            await attempt


async def test_a_later_format_is_refused(ingest, search, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 99)
        await ingest("a.md", "words")
    for attempt in (ingest("a.md", "words"), search("words")):
        with pytest.raises(HeadwaterError, match=r"format 99.*upgrade Headwater"):
            await attempt


def test_only_local_embedding_models_are_known():
    with pytest.raises(SetupError, match="local:NAME"):
        fetch(EmbeddingConfig(id="openai:text-embedding-3-small"))


def test_what_the_command_line_imports_is_light():
    code = (
        "import sys, serve_app.knowledge.formats; assert 'pydantic' not in sys.modules;"
        "import serve_app.knowledge.embedding;"
        "assert not {'numpy', 'fastembed', 'lancedb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
