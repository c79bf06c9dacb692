import asyncio
import json
from contextlib import aclosing
from functools import partial

import pytest

from serve_app.errors import HeadwaterError
from serve_app.knowledge import extraction
from serve_app.requests import Caller, DeleteRequest, IngestRequest
from serve_app.service import collect
from tests.support.provider import HANG, Script, answer
from tests.support.wire import until


def notes(count):
    return "".join(f"## Part {number}\nword{number}\n" for number in range(count))


def word_in(call):
    return call.prompt.split()[-1]


def finds(call):
    fact = {"subject": word_in(call), "predicate": "is", "object": "5", "object-entity": False}
    return answer(json.dumps({"relationships": [fact, fact, fact | {"subject": " "}]}))


def facts(count):
    triples = ({"s": f"word{n}", "p": "is", "o": "5", "o_is_entity": False} for n in range(count))
    return [{"extracted": [triple]} for triple in triples]


def request(count):
    return IngestRequest(document_id="a.md", filename="a.md", content=notes(count), graph="llm")


@pytest.fixture
def extract(ingest, provider):
    provider.play(finds)
    return partial(ingest, graph="llm")


async def test_each_passage_is_read_once(ingest, extract, provider, stored):
    await ingest("a.md", notes(3))
    assert not provider.calls
    for _ in range(2):
        assert (await extract("a.md", notes(3)))["status"] == "unchanged"
    assert await stored("extracted") == facts(3)
    await extract("a.md", notes(4))
    assert await stored("extracted") == facts(4)
    assert sorted(map(word_in, provider.calls)) == ["word0", "word1", "word2", "word3"]
    assert provider.calls[0].body["response_format"]["type"] == "json_schema"


async def test_a_passage_without_facts_is_done_too(extract, provider):
    provider.play(answer('{"relationships": []}'))
    for _ in range(2):
        await extract("a.md", notes(1))
    assert len(provider.calls) == 1


async def test_imported_triples_need_no_model(extract, provider, stored):
    await extract("a.nt", "<http://x.example/a> <http://x.example/p> <http://x.example/b> .")
    [row] = await stored("triples")
    assert [triple["o_rdf"] for triple in row["triples"]] == ["<http://x.example/b>"]
    assert not provider.calls


async def test_failed_passages_are_counted_and_lose_nothing_else(extract, provider, stored):
    bad = {f"word{number}" for number in range(20)}
    provider.play(lambda call: answer("no JSON") if word_in(call) in bad else finds(call))
    with pytest.raises(HeadwaterError, match=r"failed for 20 of 40 passages: .*not JSON"):
        await extract("a.md", notes(40))
    assert await stored("extracted") == [{"extracted": None}] * 20 + facts(40)[20:]
    provider.reset()
    provider.play(finds)
    await extract("a.md", notes(40))
    assert set(map(word_in, provider.calls)) == bad
    assert await stored("extracted") == facts(40)


async def test_a_broken_provider_is_not_asked_about_every_passage(extract, provider):
    provider.play(Script([b"{}"], status=401))
    with pytest.raises(HeadwaterError, match="were not tried"):
        await extract("a.md", notes(60))
    assert len(provider.calls) < 60


async def test_progress_is_saved_while_the_text_is_searchable(
    library, provider, stored, search, monkeypatch
):
    monkeypatch.setattr(extraction, "SAVE_SECONDS", 0)
    provider.play(lambda call: finds(call) if word_in(call) == "word0" else Script([HANG]))
    async with aclosing(library(request(4), Caller())) as events:
        while "extracted triples from 1 of 4 passages" not in str(await anext(events)):
            pass
        await until(lambda: len(provider.calls) == 4)
        assert len(await search("word")) == 4
        assert await stored("extracted") == facts(1) + [{"extracted": None}] * 3
    await until(lambda: all(call.closed_at for call in provider.calls))


async def test_a_caller_who_leaves_keeps_what_was_found(library, provider, stored):
    provider.play(lambda call: finds(call) if word_in(call) == "word0" else Script([HANG]))
    async with aclosing(library(request(2), Caller())) as events:
        while "1 of 2" not in str(await anext(events)):
            pass
    assert await stored("extracted") == [*facts(1), {"extracted": None}]


async def test_a_collection_deleted_meanwhile_stays_deleted(config, library, provider, search):
    provider.play(lambda call: Script([0.2, *finds(call).steps]))
    ingesting = asyncio.create_task(collect(library(request(80), Caller())))
    await until(lambda: provider.calls)
    await collect(library(DeleteRequest(collection="default", document_id=None), Caller()))
    await ingesting
    assert len(provider.calls) < 80
    with pytest.raises(HeadwaterError, match="no documents"):
        await search("word")
