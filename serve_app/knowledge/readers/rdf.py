"""Turtle and N-Triples: a section for each subject, with a sentence for each statement."""

import hashlib
from collections import defaultdict
from urllib.parse import quote

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, Triple, parse

from serve_app.knowledge.documents import Document
from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.sentences import Wording
from serve_app.knowledge.rdf.terms import Quad
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import one_line

_DEEPEST_TERM = 100
_TRIPLE_TERMS = "the file has RDF 1.2 triple terms, which cannot be imported"


def read(file: File) -> list[Document]:
    quads = _quads(file)
    wording = Wording(quads, owner_of=lambda _: file.stem)
    about: defaultdict[str, list[Quad]] = defaultdict(list)
    for quad in quads:
        about[quad.s].append(quad)
    return [file.document(wording.section(each, file.counted) for each in about.values())]


def _quads(file: File) -> list[Quad]:
    """Each once, in the file's order. Turtle takes in all of N-Triples."""
    found: dict[Quad, None] = {}
    scope = hashlib.sha256(file.document_id.encode()).hexdigest()[:12]
    blanks: dict[BlankNode, int] = {}

    def term(node: NamedNode | BlankNode | Literal | Triple) -> str:
        if isinstance(node, Triple):
            raise unreadable(_TRIPLE_TERMS)
        if isinstance(node, Literal):
            return terms.literal(node.value, node.datatype.value, node.language or "")
        if isinstance(node, BlankNode):
            # The parser's ids are random, and those of a file mean nothing outside it.
            return terms.blank(f"b{scope}n{blanks.setdefault(node, len(blanks))}")
        return terms.iri(node.value)

    text = file.text()
    # The parser overflows its stack, and ends the process, on triple terms nested deep enough.
    if min(text.count("<<("), text.count(")>>")) > _DEEPEST_TERM:
        raise unreadable(_TRIPLE_TERMS)
    try:
        for quad in parse(text, RdfFormat.TURTLE, base_iri=f"file:///{quote(file.name)}"):
            found[Quad(term(quad.subject), term(quad.predicate), term(quad.object))] = None
            file.counted(str(quad))
    except (SyntaxError, MemoryError) as error:
        cause = one_line(str(error.args[0]))[:300]
        raise unreadable(f"the file is damaged, or is not Turtle: {cause}") from None
    return list(found)
