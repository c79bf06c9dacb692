from contextlib import suppress

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from pyoxigraph import RdfFormat, parse

from serve_app.errors import HeadwaterError
from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.merging import documents_after
from serve_app.knowledge.rdf.tables import table_of
from serve_app.knowledge.rdf.terms import LABEL, Quad
from serve_app.knowledge.rows import IMPORTED, _imported
from serve_app.trustgraph.knowledge.terms import read_term, read_triple, write_term

pieces = st.sampled_from([*' "\\<>@^_\n', "<<(", ")>>", "\\u0041", "a", "é", "\x00"])
names = st.lists(pieces, min_size=1, max_size=5).map("".join) | st.text(min_size=1)


def shaped(kind, **keys):
    return st.fixed_dictionaries({"t": st.just(kind), **keys})


nodes = shaped("i", i=names) | shaped("b", d=names)
values = shaped("l", v=names) | shaped("l", v=names, dt=names) | shaped("l", v=names, ln=names)
any_term = st.recursive(
    nodes | values,
    lambda inner: shaped("t", tr=st.fixed_dictionaries({"s": nodes, "p": nodes, "o": inner})),
    max_leaves=3,
)


def holds(written, sent):
    if not isinstance(sent, dict):
        return written == sent
    return all(holds(written[key], value) for key, value in sent.items())


@given(any_term)
def test_a_term_comes_back_as_it_was_sent(term):
    written = write_term(read_term(term))
    assert holds(written, term)
    assert read_term(written) == read_term(term)


@given(st.text())
def test_a_literal_is_valid_n_triples(value):
    [quad] = parse(f"<urn:a> <urn:b> {terms.literal(value)} .", RdfFormat.N_TRIPLES)
    assert quad.object.value == value


keys = st.sampled_from(["s", "p", "o", "g", "t", "i", "v", "e", "d", "tr", "dt", "ln", "l", "b"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | keys | any_term,
    lambda inner: st.dictionaries(keys, inner) | st.lists(inner, max_size=2),
    max_leaves=8,
)


@given(st.fixed_dictionaries(dict.fromkeys("spo", any_term | anything)))
def test_any_triple_is_refused_or_gives_a_document(triple):
    with suppress(HeadwaterError):
        quad = read_triple(triple)
        [document] = documents_after(rows_of({}), table_of([quad]))
        assert len(document.sections[0].text.split("\n")) == 1


def rows_of(documents):
    triples = [list(map(_imported, each.sections[0].triples)) for each in documents.values()]
    return pa.table(
        {
            "document_id": pa.array(documents, pa.string()),
            "position": pa.array([0] * len(documents), pa.int32()),
            "triples": pa.array(triples, IMPORTED),
        }
    )


few = st.sampled_from(["<urn:a>", "<urn:b>", "<urn:c>", "_:x", "_:y"])
quads = st.builds(Quad, few, st.sampled_from(["<urn:a>", "<urn:b>"]), few, st.just("")) | st.builds(
    Quad, few, st.just(LABEL), st.sampled_from(['"One"', '"Zwei"@de', '"Three"']), st.just("")
)


@given(st.lists(st.lists(quads, min_size=1, max_size=4), min_size=1, max_size=4))
def test_imports_in_any_batches_leave_nothing_lost_or_stale(batches):
    stored = {}
    for batch in batches:
        stored |= {each.id: each for each in documents_after(rows_of(stored), table_of(batch))}
    everything = [quad for batch in batches for quad in batch]
    said = [
        (t.s.rdf, t.p.rdf, t.o.rdf, t.g) for d in stored.values() for t in d.sections[0].triples
    ]
    assert sorted(said) == sorted(set(everything))
    afresh = documents_after(rows_of(stored), table_of(everything))
    assert {each.id: each for each in afresh} == stored
