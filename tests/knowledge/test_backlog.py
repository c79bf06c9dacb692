import asyncio
import time
from pathlib import Path

import pytest

from serve_app.errors import HeadwaterError
from serve_app.knowledge import loading, requests
from serve_app.knowledge.kept import backlog, files, turns
from serve_app.knowledge.local_embedder import LocalEmbedder
from serve_app.knowledge.rdf.terms import Quad
from serve_app.requests import Caller, DeleteRequest, IngestRequest, ListRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.wire import until

LOAD = requests.LoadRequest(id="a", content=b"The Wend is tidal.", details={"kind": "text/plain"})


def adding(value):
    return requests.AddTriplesRequest(quads=[Quad("<urn:s>", "<urn:p>", f'"{value}"')])


async def ask(library, request):
    return (await collect(library(request, Caller()))).value


@pytest.fixture
def left(config):
    return lambda folder="backlog": list(Path(config.data).glob(f"*/*/library/{folder}/*"))


@pytest.fixture
def faults(monkeypatch):
    """The embedding model raises the first of these, for as long as there is one."""
    faults, embed = [], LocalEmbedder.embed

    async def failing(self, texts):
        if faults:
            raise faults[0]
        return await embed(self, texts)

    monkeypatch.setattr(LocalEmbedder, "embed", failing)
    monkeypatch.setattr(backlog, "FIRST_RETRY_SECONDS", 0.01)
    faults.append(HeadwaterError("unavailable", "the model is down", retryable=True))
    return faults


async def test_what_was_accepted_is_indexed_after_a_restart(
    config, faults, left, stored, monkeypatch
):
    monkeypatch.setattr(loading, "PATIENCE_SECONDS", 0)
    async with in_process(config, "library") as services:
        assert not (await ask(services["library"], LOAD))["searchable"]
        await ask(services["library"], adding("v"))
        assert len(await ask(services["library"], requests.MatchRequest())) == 1
    assert len(left()) == 2
    faults.clear()
    async with in_process(config, "library"):
        await until(lambda: not left())
    assert await stored("text") == [{"text": "The Wend is tidal."}, {"text": "s\ns p v."}]


async def test_a_failure_is_told_to_whoever_waits_and_else_retried(library, faults, left, caplog):
    with pytest.raises(HeadwaterError, match="the model is down"):
        await ask(library, LOAD)
    await ask(library, adding("v"))
    await until(lambda: "will try again shortly" in caplog.text)
    faults.clear()
    await until(lambda: not left())
    [only] = (await ask(library, ListRequest(collection="default")))["documents"]
    assert only["document_id"] == "entity:<urn:s>"


async def test_deleting_a_collection_ends_its_jobs(library, faults, left):
    await ask(library, adding("v"))
    await ask(library, DeleteRequest(collection="default", document_id=None))
    assert not left()
    with pytest.raises(HeadwaterError, match="no collection"):
        await ask(library, requests.MatchRequest())


NEWER = b"The Wend is dry."


@pytest.mark.parametrize("retryable", [True, False])
@pytest.mark.parametrize(
    ("later", "texts"),
    [
        (LOAD.model_copy(update={"content": NEWER}), ["The Wend is dry."]),
        (IngestRequest(document_id="a", filename="w.txt", content=NEWER), ["w\nThe Wend is dry."]),
        (DeleteRequest(collection="default", document_id="a"), []),
    ],
    ids=["load", "ingest", "delete"],
)
async def test_an_earlier_load_never_undoes_a_later_change(
    config, faults, left, stored, monkeypatch, caplog, later, texts, retryable
):
    faults[0].retryable = retryable
    monkeypatch.setattr(loading, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(backlog, "FIRST_RETRY_SECONDS", 0.2)
    async with in_process(config, "library") as services:
        await ask(services["library"], LOAD)
        await until(lambda: "will try again" in caplog.text)
        faults.clear()
        monkeypatch.setattr(loading, "PATIENCE_SECONDS", 60)
        await ask(services["library"], later)
        assert not left()
        await ask(services["library"], LOAD.model_copy(update={"id": "z"}))
    assert [row["text"] for row in await stored("text")] == [*texts, "The Wend is tidal."]


async def test_a_delete_comes_after_a_load_that_is_running(library, left, stored, monkeypatch):
    running, go_on, embed = asyncio.Event(), asyncio.Event(), LocalEmbedder.embed

    async def slow(self, texts):
        running.set()
        await go_on.wait()
        return await embed(self, texts)

    monkeypatch.setattr(LocalEmbedder, "embed", slow)
    load = asyncio.create_task(ask(library, LOAD))
    await running.wait()
    asyncio.get_running_loop().call_later(0.1, go_on.set)
    await ask(library, DeleteRequest(collection="default", document_id="a"))
    await load
    assert not await stored("text")


async def test_two_replicas_that_add_to_one_subject_lose_nothing(config, library, left):
    async with in_process(config, "library") as other:
        for n in range(3):
            await asyncio.gather(ask(library, adding(n)), ask(other["library"], adding(-n - 1)))
            await until(lambda: not left())
    assert len(await ask(library, requests.MatchRequest())) == 6


async def test_claims_in_an_object_store_exclude_each_other_and_expire(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "CLAIM_SECONDS", 3)
    (tmp_path / "dead").write_text(str(time.time() - 3))
    inside = []

    async def work(number):
        async with turns.turn_at(tmp_path.as_uri()):
            inside.append(number)
            await asyncio.sleep(0.02)
            assert inside == [number]
            inside.clear()

    await asyncio.gather(*map(work, range(4)))
    assert not list(tmp_path.iterdir())


async def test_an_abandoned_upload_is_cleared_away(config, library, left, monkeypatch):
    upload = await ask(library, requests.BeginUploadRequest(id="a", total_size=2, chunk_size=1))
    chunk = requests.UploadChunkRequest(upload_id=upload["id"], chunk_index=0, content=b"a")
    await ask(library, chunk)
    files.Uploads(str(left("uploads")[0].parents[1])).remove_abandoned()
    assert left("chunks")
    monkeypatch.setattr(files, "UPLOAD_SECONDS", -1)
    async with in_process(config, "library"):
        await until(lambda: not (left("chunks") or left("uploads")))


async def test_a_record_of_a_later_format_is_refused(library, left):
    await ask(library, requests.RecordRequest(shelf="collections", action="put", id="a"))
    [file] = left("collections")
    assert file.read_text() == '{"format":1,"value":{"id":"a"}}'
    file.write_text('{"format":2,"value":[]}')
    with pytest.raises(HeadwaterError, match="later version"):
        await ask(library, requests.RecordRequest(shelf="collections", action="list"))
