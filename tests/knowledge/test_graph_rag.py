import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.events import Hop, Progress, Source, Sources, Triple
from serve_app.knowledge.context import fit
from serve_app.knowledge.graph_rag import open_service
from serve_app.requests import Caller, GraphRagRequest, IngestRequest, SearchRequest
from serve_app.service import collect
from serve_app.tokens import estimate_tokens
from serve_app.wiring import in_process

QUESTION = "Where was the author of The Salt Ledger born?"
PAGES = {
    "The Salt Ledger": "The Salt Ledger is a novel of 1931 by the author Ilse Varnhoek.",
    "Ilse Varnhoek": "Ilse Marit Varnhoek came into the world at Quillby, and kept bees.",
    "Quillby": "Quillby lies on the coast, and has a lighthouse.",
    "Tom Ardle": "Tom Ardle is an author who was born in Leeds.",
    "Ann Brisk": "Ann Brisk is the author of books on salt. She was born in Perth.",
    "Ledger": "A ledger is a book of accounts. The idea was born in Venice.",
}
TURTLE = """
@prefix : <http://example.org/> .
:rotor :madeBy :norvale_works ; :mass "12 kg" ; :colour "grey" .
:norvale_works :seat :tromsund .
:stator :mass "40 kg" .
:pump :madeBy :acme .
"""


@pytest.fixture
async def services(config):
    async with in_process(config, "document-rag", "graph-rag") as services:
        yield services


@pytest.fixture
def ask(services):
    async def ask(query=QUESTION, **more):
        stream = services["graph-rag"](GraphRagRequest(query=query, **more), Caller())
        return (await collect(stream)).sources

    return ask


@pytest.fixture
def load(library):
    async def load(pages, titled=True):
        lines = (
            json.dumps({"id": title, "title": title if titled else "", "text": text})
            for title, text in pages.items()
        )
        file = IngestRequest(document_id="a", filename="a.jsonl", content="\n".join(lines))
        await collect(library(file, Caller()))

    return load


def ids(found):
    return [source.document_id for source in found.sources]


@pytest.mark.parametrize("titled", [True, False])
async def test_a_link_reaches_what_the_question_does_not_match(load, ask, services, titled):
    await load(PAGES, titled)
    found = await ask(doc_limit=2)
    assert ids(found) == ["The Salt Ledger", "Ilse Varnhoek"]
    assert found.path == (Hop(0, "Salt Ledger", 1), Hop(1, "Ilse Varnhoek", 2))
    plain = services["document-rag"](SearchRequest(query=QUESTION, limit=2), Caller())
    assert "Ilse Varnhoek" not in ids((await collect(plain)).sources)


async def test_progress_comes_before_the_sources(load, services):
    await load(PAGES)
    events = [e async for e in services["graph-rag"](GraphRagRequest(query=QUESTION), Caller())]
    assert events[:2] == [Progress("searching"), Progress("following links")]
    assert isinstance(events[2], Sources)


async def test_the_limits_bound_the_walk(load, ask):
    await load(PAGES)

    async def entities(**limits):
        return {hop.entity for hop in (await ask(**limits)).path}

    assert "Quillby" in await entities()
    assert "Quillby" not in await entities(max_path_length=1)
    assert len(await entities(entity_limit=1)) < len(await entities())


async def test_without_entities_the_order_is_that_of_document_mode(load, services):
    texts = [
        "长江流经武汉。",
        "武汉有很多大学。",
        "黄河流经兰州。",
        "兰州的面很有名。",
        "大学在九月开学。",
    ]
    await load({str(n): text for n, text in enumerate(texts)}, titled=False)
    request = SearchRequest(query="长江流经的城市有什么")
    graph, plain = [
        ids((await collect(services[name](request, Caller()))).sources)
        for name in ("graph-rag", "document-rag")
    ]
    assert graph == plain


async def test_imported_triples_link_passages_and_reach_the_model(ingest, ask, provider):
    await ingest("parts.ttl", TURTLE)
    question = "Where is the maker of the rotor?"
    found = await ask(question, doc_limit=2)
    assert Hop(1, "norvale works", 2) in found.path
    assert Triple("norvale works", "seat", "tromsund", 2) in found.triples
    assert "\n[2] norvale works | seat | tromsund\n" in provider.calls[0].prompt
    assert [t.s for t in found.triples].count("rotor") == 3
    assert [t.s for t in (await ask(question, triple_limit=2)).triples].count("rotor") == 2
    assert len((await ask(question, max_subgraph_size=1)).triples) == 1


async def test_knowledge_alone_holds_every_fact(config, ingest):
    await ingest("parts.ttl", TURTLE)
    await ingest("note.txt", "The rotor hums.")
    asked = []

    async def prompt(request, caller):
        asked.append(request)
        yield Progress("asked")

    async with open_service(config, prompt) as service:
        await collect(service(GraphRagRequest(query="rotor"), Caller()))
    facts = [(fact["s"], fact["p"], fact["o"]) for fact in asked[0].variables["knowledge"]]
    assert ("rotor", "mass", "12 kg") in facts
    assert any("The rotor hums." in o for _, _, o in facts)


@given(st.lists(st.integers(0, 300), min_size=1, max_size=8), st.integers(200, 900))
def test_hops_and_triples_still_point_at_their_passages_once_fitted(sizes, room):
    numbers = range(1, len(sizes) + 1)
    found = Sources(
        tuple(Source(str(n), "", "7" * size, 1) for n, size in enumerate(sizes, 1)),
        tuple(Hop(n - 1, f"{n - 1}>{n}", n) for n in numbers),
        tuple(Triple(str(n), "has", str(k), n) for n in numbers for k in range(9)),
    )
    fitted = fit(found, room)
    names = ["0", *ids(fitted)]
    assert names[1] == "1"
    assert fitted.triples
    assert all(hop.entity == f"{names[hop.origin]}>{names[hop.target]}" for hop in fitted.path)
    assert all(triple.s == names[triple.source] for triple in fitted.triples)
    texts = [s.text for s in fitted.sources] + [f"{t.s} | {t.p} | {t.o}" for t in fitted.triples]
    assert sum(map(estimate_tokens, texts)) <= room


@given(st.text("ab zA1.é水"))
def test_a_token_is_a_byte_or_two_small_letters_with_the_space_before_them(text):
    assert estimate_tokens(text) == len(re.sub(" ?[a-z]{1,2}", "x", text).encode())
