"""Adds statements to those imported before. Each subject is a document of its own."""

import hashlib
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.documents import Document
from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.sentences import Wording
from serve_app.knowledge.rdf.tables import distinct, imported_in, quads_in
from serve_app.knowledge.rdf.terms import CONTEXT, LABEL, Quad

COLUMNS = ["document_id", "position", "triples"]
ENTITY_PREFIX = "entity:"
_S, _P, _O = map(pc.field, "spo")


def documents_after(rows: pa.Table, new: pa.Table) -> list[Document]:
    """The documents that may read otherwise once `new` is added to a collection's rows. Blocks."""
    is_own = pc.starts_with(pc.field("document_id"), ENTITY_PREFIX)
    own = rows.filter(is_own).sort_by([("document_id", "ascending"), ("position", "ascending")])
    # What is new goes last, so that a long document's first passages keep their vectors.
    graph = distinct(imported_in(own), new.sort_by([(part, "ascending") for part in Quad._fields]))
    changed = graph.filter(_S.isin(_subjects_affected(graph, new)))
    labels = pa.concat_tables([graph, imported_in(rows.filter(~is_own))]).filter(_P == LABEL)
    wording = Wording(_needed_to_word(changed, graph, labels), owner_of=_digest)

    about: defaultdict[str, list[Quad]] = defaultdict(list)
    for quad in quads_in(changed):
        about[quad.s].append(quad)
    sections = {s: wording.section(_without_repeats(quads)) for s, quads in about.items()}
    return [
        Document(ENTITY_PREFIX + s, section.headings[0], (section,))
        for s, section in sections.items()
    ]


def _subjects_affected(graph: pa.Table, new: pa.Table) -> pa.Array:
    labelled = _terms(new.filter(_P == LABEL), "s")
    # A blank node is named after what links to it.
    links = _links(graph).filter(_S.isin(_terms(new, "s")) | _P.isin(labelled))
    renamed = pa.concat_arrays([labelled, _terms(links, "o")])
    naming = graph.filter(_S.isin(renamed) | _P.isin(renamed) | _O.isin(renamed))
    return _terms(pa.concat_tables([new, naming]), "s")


def _needed_to_word(changed: pa.Table, graph: pa.Table, labels: pa.Table) -> list[Quad]:
    links = _links(graph)
    owners = _terms(links.filter(_O.isin(_terms(changed, "so"))), "s")
    links = links.filter(_S.isin(owners))
    named = _terms(pa.concat_tables([changed, links]), "spo")
    return quads_in(links) + quads_in(labels.filter(_S.isin(named)))


def _links(graph: pa.Table) -> pa.Table:
    return graph.filter(pc.starts_with(_O, "_"))


def _terms(table: pa.Table, parts: str) -> pa.Array:
    return pa.concat_arrays([table[part].unique() for part in parts])


def _without_repeats(quads: list[Quad]) -> list[Quad]:
    """A context is often no more than a value that a statement has already."""
    values = {terms.value_of(o).text for _, p, o, _ in quads if p != CONTEXT and o[0] == '"'}
    repeats = {terms.literal(value) for value in values}
    return [quad for quad in quads if quad.p != CONTEXT or quad.o not in repeats]


def _digest(node: str) -> str:
    return hashlib.sha256(node.encode()).hexdigest()[:8]
