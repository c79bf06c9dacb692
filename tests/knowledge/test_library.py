import asyncio
import json
import re
import shutil
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path

import numpy as np
import pytest

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Progress, Result
from serve_app.knowledge import ingesting, store
from serve_app.knowledge.local_embedder import LocalEmbedder
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.requests import Caller, DeleteRequest, IngestRequest, ListRequest
from serve_app.service import collect

DELETE_ALL = DeleteRequest(collection="default", document_id=None)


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


@pytest.fixture
def embedded(monkeypatch):
    """Every text that the model is given."""
    texts, embed = [], LocalEmbedder.embed

    async def recording(self, some):
        texts.extend(some)
        return await embed(self, some)

    monkeypatch.setattr(LocalEmbedder, "embed", recording)
    return texts


def json_lines(texts):
    content = "\n".join(json.dumps({"id": name, "text": text}) for name, text in texts.items())
    return IngestRequest(document_id="all.jsonl", filename="all.jsonl", content=content)


async def ask(library, request, workspace="default"):
    return (await collect(library(request, Caller(workspace=workspace)))).value


async def test_only_changed_passages_are_embedded_again(ingest, stored, embedded):
    await ingest("a.md", sections(3))
    before = await stored("text", "vector")
    embedded.clear()
    await ingest("a.md", "## Preface\nnew\n" + sections(3))
    assert embedded == ["a > Preface\nnew"]
    assert (await stored("text", "vector"))[1:] == before


async def test_each_document_of_a_file_has_its_own_outcome(library, stored, embedder, monkeypatch):
    monkeypatch.setattr(ingesting, "BATCH_DOCUMENTS", 2)
    await ask(library, json_lines({name: f"about {name}" for name in "bce"}))
    texts = {name: f"about {name}" for name in "abcdefg"} | {"c": "other words"}
    outcomes = (await ask(library, json_lines(texts)))["documents"]
    statuses = dict.fromkeys(texts, "added") | {"b": "unchanged", "c": "replaced", "e": "unchanged"}
    assert outcomes == [{"document_id": d, "status": s, "passages": 1} for d, s in statuses.items()]
    rows = await stored("document_id", "text", "vector")
    assert {row["document_id"]: row["text"] for row in rows} == texts
    vectors = await embedder.embed(list(texts.values()))
    np.testing.assert_allclose([row["vector"] for row in rows], vectors, atol=1e-5)


async def test_a_long_document_reports_how_far_it_is(library, monkeypatch):
    monkeypatch.setattr(ingesting, "SLICE", 4)
    request = IngestRequest(document_id="a.md", filename="a.md", content=sections(20))
    *progress, result, done = [event async for event in library(request, Caller())]
    assert all(re.fullmatch(r"embedded \d+ of 20 passages", event.message) for event in progress)
    assert progress[-1] == Progress("embedded 20 of 20 passages")
    assert (type(result), type(done)) == (Result, Done)


async def test_a_caller_who_leaves_stops_the_work(library, stored, embedded, monkeypatch):
    monkeypatch.setattr(ingesting, "BATCH_DOCUMENTS", 2)
    request = json_lines({str(number): f"text {number}" for number in range(200)})
    async with aclosing(library(request, Caller())) as events:
        assert re.fullmatch(r"stored \d+ of 200 documents", (await anext(events)).message)
    count = len(embedded)
    await asyncio.sleep(0.2)
    assert 2 <= len(await stored("key")) <= len(embedded) == count < 200


async def test_listing(library, ingest):
    assert await ask(library, ListRequest()) == {"collections": []}
    await ingest("b.md", "# Bees\n" + sections(2), "Über uns")
    await ingest("a.md", "Ants", "Über uns")
    await ingest("c.md", "Cats", "pets")
    await ingest("d.md", "Dogs", "private", "elsewhere")
    assert (await ask(library, ListRequest()))["collections"] == [
        {"name": "pets", "documents": 1, "passages": 1},
        {"name": "Über uns", "documents": 2, "passages": 3},
    ]
    assert (await ask(library, ListRequest(collection="Über uns")))["documents"] == [
        {"document_id": "a.md", "title": "a", "passages": 1},
        {"document_id": "b.md", "title": "Bees", "passages": 2},
    ]


async def test_deleting(library, ingest, search):
    for name in ("a.md", "x' OR '1'='1.md", "c.md"):
        await ingest(name, sections(2))
    one = DeleteRequest(collection="default", document_id="x' OR '1'='1.md")
    assert await ask(library, one) == {"deleted": 1}
    assert {source.document_id for source in await search("note")} == {"a.md", "c.md"}
    assert await ask(library, DELETE_ALL) == {"deleted": 2}
    assert await ask(library, ListRequest()) == {"collections": []}
    assert (await ingest("a.md", "again"))["status"] == "added"
    assert [source.text for source in await search("note")] == ["a\nagain"]


@pytest.mark.parametrize(
    ("asked", "workspace"),
    [
        (ListRequest(collection="other"), "default"),
        (DeleteRequest(collection="default", document_id="b.md"), "default"),
        (DeleteRequest(collection="default", document_id=""), "default"),
        (DeleteRequest(collection="default", document_id="a.md"), "elsewhere"),
        (DELETE_ALL, "elsewhere"),
    ],
)
async def test_what_is_not_there_is_not_found(library, ingest, stored, asked, workspace):
    await ingest("a.md", "words")
    with pytest.raises(HeadwaterError) as raised:
        await ask(library, asked, workspace)
    assert raised.value.code == "not-found"
    assert len(await stored("key")) == 1


async def test_a_caller_who_leaves_midway_keeps_the_old_document(library, ingest, search):
    await ingest("a.md", "Old")
    request = IngestRequest(document_id="a.md", filename="a.md", content=sections(200))
    async with aclosing(library(request, Caller())) as events:
        assert isinstance(await anext(events), Progress)
    assert [source.text for source in await search("note")] == ["a\nOld"]


async def test_a_collection_removed_by_hand_starts_afresh(config, ingest, search):
    for word in ("first", "second"):
        assert (await ingest("a.md", word))["status"] == "added"
        assert [source.text for source in await search(word)] == [f"a\n{word}"]
        shutil.rmtree(config.data)


async def test_another_embedding_model_is_refused(config, library, ingest, search):
    other = config.model_copy(update={"embedding": EmbeddingConfig(id="local:other/model")})
    await store.Store(other).find_or_create("default", "default", 384)
    for attempt in (ingest("a.md", "words"), search("words")):
        with pytest.raises(HeadwaterError, match=r"set embedding\.id to local:other/model"):
            await attempt
    await ask(library, DELETE_ALL)
    assert (await ingest("a.md", "words"))["status"] == "added"


async def test_vectors_of_another_length_are_refused(config, ingest):
    await store.Store(config).find_or_create("default", "default", 8)
    with pytest.raises(HeadwaterError, match=r"vectors of 8 numbers.*now gives 384"):
        await ingest("a.md", "words")


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"damaged")])
async def test_a_damaged_collection_can_be_deleted(config, library, ingest, damage):
    await ingest("a.md", "words")
    await ingest("a.md", "words", "sound")
    for file in list(Path(config.data).rglob("default.lance/_versions/*")):
        damage(file)
    assert (await ask(library, ListRequest()))["collections"][-1]["name"] == "sound"
    await ask(library, DELETE_ALL)
    assert (await ingest("a.md", "words"))["status"] == "added"


async def test_a_later_format_is_refused(library, ingest, search, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 99)
        await ingest("a.md", "words")
        await ingest("b.md", "words")
    for attempt in (ingest("a.md", "words"), search("words")):
        with pytest.raises(HeadwaterError, match=r"format 99.*upgrade Headwater"):
            await attempt
    one = DeleteRequest(collection="default", document_id="a.md")
    assert [await ask(library, request) for request in (one, DELETE_ALL)] == [{"deleted": 1}] * 2


def test_what_the_command_line_imports_is_light():
    code = (
        "import sys, serve_app.knowledge.formats; assert 'pydantic' not in sys.modules;"
        "import serve_app.knowledge.embedding;"
        "assert not {'numpy', 'fastembed', 'lancedb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
