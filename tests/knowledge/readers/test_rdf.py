import re

import pytest

from serve_app.knowledge.documents import Statement, Term
from tests.knowledge.readers.support import document, outline, refusal

GRAPH = """
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:Q1 a :PotteryStudio ; :foundedBy :Ada_McKay ; :P2 1998 ; :hasKiln [ :fuel "wood"@en ], [] .
:Ada_McKay :bornIn <http://example.org/places#S%C3%A8te> .
:Q1 rdfs:label "Alter Ofen"@de, "Old Kiln"@en-GB ; :P2 1998 .
:P2 rdfs:label "opened in" .
"""


def test_each_subject_is_a_section_of_sentences():
    assert [
        (heading, text.split("\n")) for (heading,), text in outline(document("a.ttl", GRAPH))
    ] == [
        (
            "Old Kiln",
            [
                "Old Kiln is a Pottery Studio.",
                "Old Kiln founded by Ada McKay.",
                "Old Kiln opened in 1998.",
                "Old Kiln has kiln kiln of Old Kiln.",
                "Old Kiln has kiln kiln 2 of Old Kiln.",
                "Old Kiln is called Alter Ofen.",
                "Old Kiln is called Old Kiln.",
            ],
        ),
        ("kiln of Old Kiln", ["kiln of Old Kiln fuel wood."]),
        ("Ada McKay", ["Ada McKay born in Sète."]),
        ("opened in", ["opened in is called opened in."]),
    ]


def test_statements_keep_their_rdf_form():
    [section] = document("a.nt", '<urn:x:ada> <urn:x:says> "two\\nlines"@en .').sections
    assert section.triples == (
        Statement(
            Term("ada", "<urn:x:ada>"),
            Term("says", "<urn:x:says>"),
            Term("two lines", '"two\\nlines"@en'),
        ),
    )


def test_blank_nodes_are_the_same_each_time_and_differ_between_documents():
    assert document("a.ttl", GRAPH) == document("a.ttl", GRAPH)
    one, other = (document("a.ttl", "_:x <p> 1 .", name).sections[0] for name in "ab")
    assert one.triples[0].s.rdf != other.triples[0].s.rdf


def test_bad_syntax_is_refused_by_its_line():
    assert "line 2" in refusal("a.ttl", "<a> <b> <c> .\n<a> no:prefix <c> .")


@pytest.mark.parametrize("depth", [1, 100, 100_000])
@pytest.mark.parametrize(
    ("start", "end"), [("<<(", ")>>"), ("<<", ">>"), ("<< (", ")>>"), ("<<(", ") >>")]
)
def test_triple_terms_are_refused_however_deep(start, end, depth):
    content = f"<a> <says> {f'{start} <b> <c> ' * depth} <d> {f'{end} ' * depth}."
    assert re.search("triple terms|damaged", refusal("a.ttl", content))
