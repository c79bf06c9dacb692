import asyncio
import unicodedata
import zlib

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.knowledge.graph import names
from serve_app.knowledge.graph.beam import Beam
from serve_app.knowledge.index import cache
from serve_app.knowledge.index.snapshot import Index
from serve_app.knowledge.index.words import words_of
from serve_app.knowledge.rows import schema
from serve_app.knowledge.store import Store
from serve_app.requests import GraphRagRequest


def vector_of(text):
    vector = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(96, np.float32)
    return vector / np.linalg.norm(vector)


def rows(texts, **columns):
    """Rows of the store, from a map of keys to texts."""
    plain = [
        {"key": key, "heading": "", "text": text, "vector": vector_of(text), "triples": []}
        | {name: values.get(key) for name, values in columns.items()}
        for key, text in texts.items()
    ]
    return pa.Table.from_pylist(plain, schema(96))


def walk(index, question):
    request = GraphRagRequest(query=f"{question}?", doc_limit=10)
    beam = Beam(index, request, vector_of(question), index.keyword_scores(question))
    for _ in range(2):
        beam.extend({text: vector_of(text) for text in beam.remainders()})
    return beam.result()


@given(st.lists(st.text(), max_size=5))
def test_texts_have_the_same_words_together_as_alone(texts):
    together = words_of(texts)
    for row, text in enumerate(texts):
        own = np.flatnonzero(together.row == row)
        assert together.key[own].tolist() == words_of([text]).key.tolist()
        spelt = "".join(together.quote(at, 1) for at in own)
        plain = unicodedata.normalize("NFKC", text)
        assert list(filter(str.isalpha, spelt)) == list(filter(str.isalpha, plain))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The Bank of England lent to J. R. Hale, of Kent.", "Bank of England|J. R. Hale|Kent"),
        ("He flew Apollo 11 in 1969. Émile Zola did not.", "Apollo 11|Émile Zola"),
        ("Title\nBody by Jean-Luc O'Neil", "Title|Body|Jean-Luc O'Neil"),
        (f"Title\n{'and so on ' * 6}to New\nYork\nParis", "Title|New\nYork|Paris"),
        ("в городе Нижний Новгород", "Нижний Новгород"),
        ("长江流经武汉", ""),
    ],
)
def test_names(text, expected):
    words = words_of([text])
    found = names.names(words)
    assert "|".join(map(words.quote, found.first, found.length)) == expected


PHRASES = st.sampled_from(["Ada Byron", "mill", "the", "Kent", ".", "\n", "武汉", "of", "7"])
TEXTS = st.lists(PHRASES, max_size=8).map(" ".join) | st.text(max_size=20)
EDITS = st.dictionaries(st.sampled_from("abcdefghijklmnopqrst"), st.none() | TEXTS)


@given(st.lists(EDITS, max_size=6), TEXTS)
def test_an_index_that_was_edited_scores_like_a_new_one(edits, question):
    def scores(index):
        keywords = index.keyword_scores(question)
        found = zip(*index.best(vector_of(question), 1, keywords), strict=True)
        return {index.passages([row])[0]["key"]: score for row, score in found}

    texts = {"kept": "Ada Byron"}
    index = Index().changed([], rows(texts))
    for edit in edits:
        added = {key: text for key, text in edit.items() if text is not None}
        index = index.changed([key for key in edit if key in texts], rows(added))
        texts = {key: text for key, text in texts.items() if key not in edit} | added
    assert scores(index) == pytest.approx(scores(Index().changed([], rows(texts))), abs=1e-5)
    found, chances, _ = walk(index, question)
    assert len(found) == min(10, len(texts))
    assert all(texts[each["key"]] == each["text"] for each in index.passages(found))
    assert chances == sorted(chances, reverse=True)


def test_a_large_index_finds_near_vectors_and_is_not_rebuilt_for_a_new_passage():
    first = index = Index().changed([], rows({str(n): f"passage {n}" for n in range(5000)}))
    for n in range(70):
        index = index.changed([], rows({f"new {n}": f"new {n}"}))
    assert index.segments[0] is first.segments[0]
    assert len(index.segments) <= 4
    for text in ["passage 7", "passage 4321", "new 0", "new 69"]:
        near = vector_of(text) + vector_of(f"not {text}")
        found, _ = index.best(near, 1, np.zeros(index.size, np.float32))
        assert index.passages([found[0]])[0]["text"] == text


def test_extracted_triples_link_passages_that_share_no_name():
    def fact(s, o):
        return [{"s": s, "p": "is with", "o": o, "o_is_entity": True}]

    texts = {"a": "the valve sits in it", "b": "it was cast in spring", "c": "nothing here"}
    extracted = {"a": fact("valve", "boiler"), "b": fact("boiler", "spring")}
    index = Index().changed([], rows(texts, extracted=extracted))
    found, _, path = walk(index, "how old is what holds the valve?")
    assert found[:2] == [0, 1]
    assert [hop.entity for hop in path] == ["valve", "boiler"]


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 1), ("IDLE_SECONDS", 0.01)])
async def test_unused_indexes_are_dropped(config, ingest, monkeypatch, limit, value):
    await ingest("a.txt", "One.", collection="a")
    await ingest("b.txt", "Two.", collection="b")
    indexes = cache.Indexes(Store(config))
    first = await indexes.current("default", "a")
    assert await indexes.current("default", "a") is first
    monkeypatch.setattr(cache, limit, value)
    await indexes.current("default", "a")
    await indexes.current("default", "b")
    await asyncio.sleep(0.03)
    again = await indexes.current("default", "a")
    assert again is not first
    assert again.passages([0]) == first.passages([0])
    await indexes.aclose()
