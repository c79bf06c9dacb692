import base64
import json

import msgpack
import pytest

from tests.support.provider import answer
from tests.trustgraph.knowledge.support import LABEL, User, b64, iri, text, triple


@pytest.mark.parametrize(
    ("encoding", "charset"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-8"), ("cp850", "cp850")]
)
async def test_a_text_is_searchable_once_acknowledged(user, encoding, charset):
    reply = await user.call("text-load", text=b64("Café\r\nSète".encode(encoding)), charset=charset)
    assert reply["searchable"]
    assert await user.passages() == ["Café\nSète"]


async def test_metadata_gives_the_title_and_joins_the_graph(user):
    about = [triple("doc", LABEL, text("Rivers"))]
    await user.call("text-load", id="urn:x:doc", text=b64("The Wend is tidal."), metadata=about)
    assert (await user.triples(1))[0]["o"]["v"] == "Rivers"
    [vector] = (await user.call("embeddings", text="tides of the Wend"))["vectors"]
    [chunk] = (await user.call("document-embeddings", vector=vector, limit=1))["chunks"]
    assert (chunk["chunk_id"], chunk["text"]) == ("urn:x:doc#0", "Rivers\nThe Wend is tidal.")
    old = await user.call("document-embeddings", vectors=[vector], limit=1)
    assert old["chunks"] == [chunk["text"]]


async def test_a_flow_can_have_a_model_find_the_triples(user, provider):
    fact = {"subject": "Wend", "predicate": "is", "object": "tidal", "object-entity": False}
    provider.play(answer(json.dumps({"relationships": [fact]})))
    flow = {"flow-id": "deep", "blueprint-name": "everything", "parameters": {"graph": "llm"}}
    await user.call("flow", "start-flow", **flow)
    await user.call("text-load", via="deep", text=b64("The Wend is tidal."))
    [found] = await user.triples(1, o="tidal")
    [label] = await user.triples(1, s=found["s"], p=LABEL)
    assert label["o"]["v"] == "Wend"


async def test_extract_relationships_gives_a_bare_list(user, provider):
    provider.play(answer('[{"subject": "Wend"}]'))
    reply = await user.call("prompt", id="extract-relationships", variables={"text": "x"})
    assert json.loads(reply["object"]) == [{"subject": "Wend"}]
    assert "JSON array" in provider.calls[0].prompt


@pytest.mark.parametrize(
    ("what", "fields", "cause"),
    [
        (["text-load"], {"text": "not base64!"}, "base64"),
        (["text-load"], {"text": ""}, "empty"),
        (["text-load"], {"text": b64("a"), "charset": "rot13"}, "charset"),
        (["document-load"], {"data": b64("no PDF")}, "cannot read"),
        (["embeddings"], {"texts": "a"}, "texts"),
        (["triples"], {"s": 5}, "not a term"),
        (["triples"], {"user-context": {"a": 1}}, "not served"),
        (["graph-embeddings"], {"text": "a"}, "no collection"),
        (["librarian", "add-child-document"], {}, "not served"),
        (["librarian", "add-document"], {"document-metadata": {"id": "a", "tags": 1}}, "tags"),
        (["librarian", "remove-document"], {"document-id": "a"}, "no document"),
        (
            ["librarian", "begin-upload"],
            {"document-metadata": {"id": "a"}, "total-size": 2**30},
            "total_size",
        ),
        (["knowledge", "get-kg-core"], {"id": "a"}, "not served"),
        (["knowledge", "load-kg-core"], {"id": "a"}, "no knowledge core"),
        (["knowledge", "put-kg-core"], {"id": "a"}, "give triples"),
        (["collection-management", "delete-collection"], {"collection": "a"}, "no collection"),
    ],
)
async def test_refusals_name_the_cause(user, what, fields, cause):
    assert cause in await user.refusal(*what, **fields)
    assert not list(user.library.rglob("*.json"))


async def test_a_kept_document_is_not_overwritten_and_stays_in_its_workspace(user, shared_server):
    def adding(content):
        return {"document-metadata": {"id": "../a", "kind": "image/png"}, "content": b64(content)}

    for _ in range(2):
        await user.call("librarian", "add-document", **adding("one"))
    assert "remove it first" in await user.refusal("librarian", "add-document", **adding("two"))
    named = {"document-id": "../a"}
    assert (await user.call("librarian", "get-document-content", **named))["content"] == b64("one")
    assert "no document" in await User(shared_server).refusal("librarian", "get-document", **named)
    processing = {"processing-metadata": {"id": "p", **named}}
    assert "image/png" in await user.refusal("librarian", "add-processing", **processing)
    await user.call("librarian", "remove-document", **named)
    assert not [path for path in user.library.rglob("*") if path.is_file()]


async def test_chunks_come_in_any_order_and_must_all_fit(user):
    content = bytes(range(256)) * 1000
    sizes = {"total-size": len(content), "chunk-size": 100_000}
    begun = await user.call("librarian", "begin-upload", **sizes, document_metadata={"id": "a"})
    upload = {"upload-id": begun["upload-id"]}

    def chunk(index, size=100_000):
        return upload | {"chunk-index": index, "content": b64(content[index * size :][:size])}

    for index in (2, 0, 0):
        await user.call("librarian", "upload-chunk", **chunk(index))
    assert "100,000 bytes" in await user.refusal("librarian", "upload-chunk", **chunk(1, 5))
    assert "0 to 2" in await user.refusal("librarian", "upload-chunk", **chunk(3))
    assert "the first is 1" in await user.refusal("librarian", "complete-upload", **upload)
    assert (await user.call("librarian", "get-upload-status", **upload))["missing-chunks"] == [1]
    await user.call("librarian", "upload-chunk", **chunk(1))
    await user.call("librarian", "complete-upload", **upload)
    kept = await user.call("librarian", "get-document-content", document_id="a")
    assert base64.b64decode(kept["content"]) == content
    assert not [*user.library.glob("chunks/*"), *user.library.glob("uploads/*")]


async def test_a_core_file_brings_its_triples_and_sources(user):
    records = [
        ["t", {"m": {"i": "d"}, "t": [triple("wend", "flowsInto", "sea")]}],
        ["ge", {"m": {"i": "d"}, "e": [{"e": iri("wend"), "v": [0.5, 0.5]}]}],
        ["lm", {"i": "d", "k": "text/plain", "t": "Rivers"}],
        ["lb", {"i": "d", "d": b64("The Wend")}],
        ["lm", {"i": "d/c1", "p": "d"}],
        ["lb", {"i": "d/c1", "d": b64("The")}],
    ]
    core = b"".join(map(msgpack.packb, records))
    query = {"id": "rivers", "workspace": user.workspace}
    for body, cause in [(core[:-1], "ends within"), (b"\xc1", "MessagePack"), (b"a", "unknown")]:
        assert (
            cause in (await user.post("import-core", params=query, data=body))["error"]["message"]
        )
    for _ in range(2):
        reply = await user.post("import-core", params=query, data=core)
        assert (reply["triples"], "vectors are not kept" in reply["note"]) == (1, True)
        assert (await user.call("knowledge", "load-kg-core", id="rivers"))["searchable"]
    assert await user.passages() == ["wend\nwend flows into sea."]
    [source] = (await user.call("librarian", "list-documents"))["document-metadatas"]
    assert source["title"] == "Rivers"
    assert len(list(user.library.glob("core-parts/*/*"))) == 1
    await user.call("knowledge", "delete-kg-core", id="rivers")
    assert not list(user.library.glob("core*/**/*.json"))
