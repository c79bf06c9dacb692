"""Documents and graphs, as TrustGraph's own commands and clients see them."""

from textwrap import dedent

import msgpack
import pytest
from fpdf import FPDF
from pyoxigraph import RdfFormat, parse

from serve_app.config import Config
from tests.support.provider import answer
from tests.support.server import Server
from tests.trustgraph.knowledge.support import LABEL, User, b64

pytestmark = pytest.mark.integration

TURTLE = """
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Q1 rdfs:label "Saltby"@en ; :liesOn :Q2 ; :founded 1207 .
:Q2 rdfs:label "Wend" ; :risesOn :HarterFell .
"""
PRELUDE = """
import time
from trustgraph.api import Triple
from trustgraph.knowledge import Uri
os.chdir({folder!r})
old = {old}
who = dict(user="trustgraph") if old else dict()
where = who | dict(collection="default")
rest = api.flow().id("default")

def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)

def asked(command_name, words):
    "The model repeats its prompt, so the answer shows what was found."
    until(lambda: words in command(command_name, "-q", "Where does the river of Saltby rise?"))
    return command(command_name, "-q", "Where does the river of Saltby rise?")
"""


@pytest.fixture
def server(provider, tmp_path):
    provider.play(lambda call: answer(call.prompt, gap=0.0))
    config = Config.checked(provider.settings() | {"data": str(tmp_path / "data")})
    with Server(config, "library", "graph-rag", "document-rag") as server:
        yield server


@pytest.fixture
def run(official, server, tmp_path):
    prelude = PRELUDE.format(folder=str(tmp_path), old=official.line == "1.7")
    return lambda code: official.python(server.url, prelude + dedent(code))


def test_graphs_go_in_and_come_out(official, run, tmp_path):
    (tmp_path / "a.ttl").write_text(TURTLE)
    (tmp_path / "b.ttl").write_text('<urn:x:Saltby> <urn:x:harbour> [ <urn:x:depth> "six" ] .')
    out = run("""
        def count():
            return command("tg-show-graph").count("\\n")

        command("tg-load-turtle", "-i", "urn:doc", "a.ttl")
        until(lambda: count() == 5)
        out["first"] = command("tg-show-graph").splitlines()
        try:
            out["turtle"] = command("tg-graph-to-turtle")
        except ImportError as error:
            out["turtle"] = str(error)
        for _ in range(2):
            command("tg-load-turtle", "-i", "urn:doc", "b.ttl", "a.ttl")
        if old:  # its tg-load-knowledge fails before the contexts, and tries again for ever
            context = {"entity": {"v": "urn:x:boat", "e": True}, "context": "A ferry"}
        else:
            out["knowledge"] = command("tg-load-knowledge", "-i", "urn:doc", "a.ttl", "b.ttl")
            context = {"entity": {"t": "i", "i": "urn:x:boat"}, "context": "A ferry"}
        api.bulk().import_entity_contexts("default", iter([context]))

        async def send():
            async def one():
                yield Triple(s="urn:x:Saltby", p="urn:x:has", o="a lighthouse")
            await api.async_bulk().import_triples("default", one())

        asyncio.run(send())
        asked("tg-invoke-graph-rag", "lighthouse")
        out["answer"] = asked("tg-invoke-graph-rag", "ferry")
        out["graph"] = command("tg-show-graph").splitlines()

        s, socket = "http://example.org/Q2", api.socket().flow("default")
        text = "a ferry" if old else ["a ferry"]
        out["vectors"] = [rest.embeddings(text), socket.embeddings(text)["vectors"]]
        found = socket.triples_query(s=s, **where)
        found = found["response"] if old else found
        out["triples"] = [rest.triples_query(s=Uri(s), **where), found]
        out["entities"] = [socket.graph_embeddings_query("a ferry", limit=1, **where)]
        if old:
            out["entities"].append(rest.graph_embeddings_query("a ferry", limit=1, **where))
        else:
            out["chunks"] = command("tg-invoke-document-embeddings", "a ferry")
            out["nearest"] = command("tg-invoke-graph-embeddings", "a ferry")

        async def query():
            for client in (api.async_flow().id("default"), api.async_socket().flow("default")):
                out["vectors"].append((await client.embeddings(text))["vectors"])
                out["triples"].append((await client.triples_query(s=s, **where))["response"])
                found = await client.graph_embeddings_query("a ferry", limit=1, **where)
                out["entities"].append(found)

        asyncio.run(query())
    """)
    sent = set(parse(TURTLE, RdfFormat.TURTLE))
    assert set(out["first"]) == {" ".join(term.value for term in quad.triple) for quad in sent}
    if official.line == "1.7":  # a fault of that command
        assert "cannot import name 'Uri'" in out["turtle"]
    else:
        assert set(parse(out["turtle"], RdfFormat.TURTLE)) == sent
        assert "Entity contexts loaded. Total: 5" in out["knowledge"]
        assert "urn:x:boat" in out["chunks"].splitlines()[0]
        assert "urn:x:boat" in out["nearest"].splitlines()[0]
    assert len(out["graph"]) == 8
    assert "Saltby lies on Wend." in out["answer"]
    assert "Wend rises on Harter Fell." in out["answer"]
    assert [[len(vector) for vector in each] for each in out["vectors"]] == [[384]] * 4
    assert [len(each) for each in out["triples"]] == [2] * 4
    assert all("urn:x:boat" in str(each["entities"]) for each in out["entities"])


def test_documents_are_kept_and_loaded(official, run, tmp_path):
    (tmp_path / "wend.txt").write_text("The Wend rises on Harter Fell.")
    (tmp_path / "mill.txt").write_text("The mill at Saltby grinds oats.")
    (tmp_path / "large.txt").write_text("The weir is high." + " " * 4_000_000)
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="The bridge has nine arches.")
    pdf.output(tmp_path / "bridge.pdf")
    out = run("""
        if old:
            out["loads"] = command("tg-load-text", "--name", "Mill", "mill.txt")
            out["loads"] += command("tg-load-pdf", "bridge.pdf")
        else:
            rest.load_text(open("mill.txt", "rb").read())
            rest.load_document(open("bridge.pdf", "rb").read())
        out["set"] = command("tg-set-collection", "maps", "-n", "Old maps", "-t", "paper")
        out["added"] = command(
            "tg-add-library-document", "-k", "text/plain", "--name", "Rivers", "--tags", "a,b",
            "--keyword", "water", "--", "wend.txt",
        )
        library = api.library()
        large = open("large.txt", "rb").read()
        library.add_document(large, "urn:large", None, title="Weir", comments="", **who)
        out["documents"] = command("tg-show-library-documents")
        for number, document in enumerate(library.get_documents(**who)):
            command("tg-start-library-processing", "-d", document.id, "--id", f"p{number}")
        out["answer"] = asked("tg-invoke-document-rag", "Harter Fell")
        out["processing"] = command("tg-show-library-processing")
        if not old:
            library.stream_document_to_file("urn:large", "copy")
            assert open("copy", "rb").read() == library.get_document_content("urn:large") == large
            document = library.get_document("urn:large")
            document.title = "Sluice"
            assert library.update_document("urn:large", document).title == "Sluice"
        command("tg-stop-library-processing", "--id", "p0")
        command("tg-remove-library-document", "--id", "urn:large")
        out["left"] = [len(library.get_documents(**who)), len(library.get_processings(**who))]
        out["collections"] = command("tg-list-collections")
        tagged = api.collection().list_collections(tag_filter=["paper"], **who)
        out["tagged"] = [each.name for each in tagged]
        for name in ("maps", "default"):
            command("tg-delete-collection", "-y", name)
        out["deleted"] = command("tg-list-collections")
        out["unknown"] = command("tg-start-library-processing", "-d", "urn:none", "--id", "q")
    """)
    if official.line == "1.7":
        assert out["loads"].count("Loaded successfully") == 2
    assert "Loaded successfully" in out["added"]
    assert all(words in out["documents"] for words in ("Rivers", "a, b", "urn:large"))
    assert all(words in out["answer"] for words in ("oats", "nine arches", "The weir is high."))
    assert all(words in out["processing"] for words in ("p0", "p1", "urn:large"))
    assert out["left"] == [1, 1]
    assert all(words in out["collections"] for words in ("default", "Old maps"))
    assert out["tagged"] == ["Old maps"]
    assert out["deleted"] == "No collections found.\n"
    assert "no document in the library" in out["unknown"]


async def test_a_core_is_put_and_loaded(official, run, server, tmp_path):
    old = official.line == "1.7"

    def term(value):
        is_iri = ":" in value
        if old:
            return {"v": value, "e": is_iri}
        return {"t": "i", "i": value} if is_iri else {"t": "l", "v": value}

    def record(*parts):
        return ["t", {"m": about, "t": [dict(zip("spo", map(term, parts), strict=True))]}]

    about, vector = {"i": "urn:doc", "m": [] if old else "urn:doc"}, [0.1, 0.2]
    records = [
        record("urn:x:Q2", "urn:x:risesOn", "Harter Fell"),
        ["ge", {"m": about, "e": [{"e": term("urn:x:Q2"), "v": [vector] if old else vector}]}],
        record("urn:x:Q2", LABEL, "Wend"),
    ]
    if not old:
        records += [
            ["lm", {"i": "urn:doc", "t": "Rivers"}],
            ["lb", {"i": "urn:doc", "d": b64("a")}],
        ]
    (tmp_path / "core").write_bytes(b"".join(map(msgpack.packb, records)))
    out = run("""
        address = url.replace("http", "ws") if old else url
        out["put"] = command("tg-put-kg-core", "-u", address, "--id", "rivers", "-i", "core")
        out["cores"] = command("tg-show-kg-cores")
        out["loaded"] = command("tg-load-kg-core", "--id", "rivers")
        out["answer"] = command("tg-invoke-graph-rag", "-q", "Where does the Wend rise?")
        out["unloaded"] = command("tg-unload-kg-core", "--id", "rivers")
        command("tg-delete-kg-core", "--id", "rivers")
        out["left"] = api.knowledge().list_kg_cores()
    """)
    assert out["put"].startswith("Put: 2 triple, 1 GE")
    assert (out["cores"].split(), out["loaded"], out["left"]) == (["rivers"], "", [])
    assert "Wend rises on Harter Fell." in out["answer"]
    assert "not served" in out["unloaded"]
    sources = await User(server).call("librarian", "list-documents")
    assert len(sources["document-metadatas"]) == (0 if old else 1)
