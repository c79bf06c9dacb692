import asyncio
from uuid import uuid4

import aiohttp
import pytest

from serve_app.errors import HeadwaterError
from serve_app.knowledge.kept.backlog import Backlog
from serve_app.knowledge.store import Store
from serve_app.trustgraph.knowledge import importing
from tests.support.wire import all_of, over_socket, until
from tests.trustgraph.knowledge.support import LABEL, User, iri, polled, text, triple


async def test_imports_add_up_and_a_late_label_reaches_every_passage(user):
    await user.imported(triple("Q1", "P7", "Q2"), triple("Q2", "flowsInto", "sea"))
    await user.imported(
        triple("Q1", LABEL, text("Saltby")),
        triple("Q2", LABEL, text("Wend")),
        triple("P7", LABEL, text("lies on")),
    )
    said = "\n".join(await user.passages("Where does the river of Saltby go?"))
    assert "Saltby lies on Wend." in said
    assert "Wend flows into sea." in said
    assert "Q" not in said


async def test_a_second_import_of_a_file_changes_nothing(user):
    async def load(*more):
        node = f"n{uuid4().hex}b1"
        await user.send(
            {"s": "urn:x:ada", "p": "urn:x:address", "o": node},
            {"s": node, "p": "urn:x:town", "o": "Saltby"},
            *more,
        )
        found = await user.triples(2 + len(more))
        await user.indexed()
        return found

    first = await load()
    assert "address of ada town Saltby." in "\n".join(await user.passages())
    second = await load({"s": "urn:x:z", "p": "urn:x:z", "o": "last"})
    assert [each for each in second if each["o"]["v"] != "last"] == first
    [link] = await user.triples(1, s="urn:x:ada")
    assert len(await user.triples(1, s=link["o"])) == 1


async def test_single_frames_are_gathered_and_bad_ones_cost_nothing(user, shared_server, caplog):
    frames = [{"s": f"urn:x:{n % 3}", "p": "urn:x:p", "o": str(n)} for n in range(600)]
    mixed = {"triples": [{"s": 1}, triple("a", "b", "c")]}
    bad = ["not JSON", "[]", {"triples": 5}, {"metadata": {"collection": 5}, **frames[0]}, mixed]
    await user.send(*frames[:300], *bad, *frames[300:])
    assert len(await user.triples(601)) == 601
    await user.indexed()
    assert len(await user.triples(601)) == 601
    collection = await Store(shared_server.config).find(user.workspace, "default")
    assert collection.edition.version <= 4
    await until(lambda: "an import stopped" in caplog.text)
    assert "an import skipped 5 bad items" in caplog.text
    [stopped] = [record for record in caplog.records if "an import stopped" in record.msg]
    assert isinstance(stopped.args[0], Exception)  # the log's filter cannot know a string


async def test_an_open_socket_is_stored_as_it_goes(user, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_SECONDS", 0.01)
    async with aiohttp.ClientSession() as http, user.importer(http) as socket:
        await socket.send_json(triple("a", "b", "c"))
        assert len(await user.triples(1)) == 1


async def test_the_socket_is_not_read_while_the_library_is_away(user, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_CHARACTERS", 100)
    monkeypatch.setattr(importing, "RETRY_SECONDS", [0.01] * 3000)
    tries, read, add, read_triple = [], [], Backlog.add, importing.read_triple

    async def away(self, job, *more, **options):
        tries.append(job)
        if "back" not in tries:
            raise HeadwaterError("unavailable", "gone", retryable=True)
        return await add(self, job, *more, **options)

    monkeypatch.setattr(Backlog, "add", away)
    monkeypatch.setattr(importing, "read_triple", lambda t: read.append(t) or read_triple(t))
    sending = asyncio.create_task(user.send(*(triple("a", "b", f"c{n}") for n in range(40))))
    await until(lambda: len(tries) > 5)
    assert len(read) < 10
    tries.append("back")
    await sending
    assert len(await user.triples(40)) == 40


async def test_a_frame_names_its_collection_and_in_1_7_its_user(shared_server):
    old = {"s": {"v": "urn:a", "e": True}, "p": {"v": "urn:b", "e": True}}
    frame = {"triples": [old | {"o": {"v": "urn:c", "e": False}}]}
    await User(shared_server).send(frame | {"metadata": {"user": "ada", "collection": "maps"}})
    [found] = await User(shared_server, "ada").triples(1, collection="maps")
    assert found["o"] == {"t": "l", "v": "urn:c", "e": False}
    assert "no collection 'maps'" in await User(shared_server).refusal("triples", collection="maps")


async def test_a_context_makes_an_entity_findable_and_is_no_triple(user):
    await user.imported(triple("a", "b", text("red")), triple("c", "b", text("blue")))
    contexts = [("a", "red"), ("c", "A furry pet that purrs")]
    entities = [{"entity": iri(name), "context": context} for name, context in contexts]
    await user.send({"entities": entities}, kind="entity-contexts")
    passages = await polled(user.passages, lambda found: "purrs" in str(found))
    assert "a\na b red." in passages
    assert len(await user.triples(2)) == 2
    [vector] = (await user.call("embeddings", texts=["cat"]))["vectors"]
    best, other = (await user.call("graph-embeddings", vector=vector))["entities"]
    assert (best["entity"]["i"], best["score"] > other["score"]) == ("urn:x:c", True)
    for old in ({"text": "cat"}, {"vectors": [vector]}):
        assert (await user.call("graph-embeddings", limit=1, **old))["entities"] == [best["entity"]]
    assert "384 numbers" in await user.refusal("graph-embeddings", vector=[1, 2])
    assert "not served" in await user.refusal("graph-embeddings", vector=vector, rdf_type="urn:t")


async def test_patterns_and_streaming(user):
    sent = [
        triple("a", "age", text("5", dt="urn:int")),
        triple("a", "says", text("5 apples", ln="en")),
        triple("b", "knows", "a") | {"g": "urn:g"},
        triple("c", "cites", {"t": "t", "tr": triple("b", "knows", "a")}),
    ]
    await user.imported(*sent)
    for pattern, predicates in [
        ({"s": "urn:x:a"}, ["age", "says"]),
        ({"s": "urn:x:a", "p": iri("age")}, ["age"]),
        ({"o": "5"}, ["age"]),
        ({"o": {"v": "5 apples", "e": False}}, ["says"]),
        ({"o": text("5", dt="urn:other")}, []),
        ({"o": "urn:x:a"}, ["knows"]),
        ({"o": sent[3]["o"]}, ["cites"]),
        ({"g": "urn:g"}, ["knows"]),
        ({"g": ""}, ["age", "cites", "says"]),
    ]:
        found = (await user.call("triples", **pattern))["response"]
        assert sorted(each["p"]["i"][6:] for each in found) == predicates, pattern
    assert len((await user.call("triples", limit=3))["response"]) == 3
    body = {"workspace": user.workspace, "streaming": True, "batch-size": 3}
    for more, sizes in [({}, [3, 1]), ({"s": "urn:none"}, [0])]:
        messages = await all_of(over_socket(user.url, "triples", body | more))
        assert [len(message["response"]) for message in messages] == sizes


@pytest.mark.parametrize("path", ["import/graph-embeddings", "import/rows", "export/triples"])
async def test_other_sockets_are_refused_at_the_handshake(user, path):
    async with aiohttp.ClientSession() as http:
        with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
            await http.ws_connect(f"{user.url}/api/v1/flow/default/{path}")
    assert refused.value.status == 404
