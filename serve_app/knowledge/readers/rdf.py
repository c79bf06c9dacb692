"""Turtle and N-Triples: a section for each subject, with a sentence for each statement."""

import hashlib
import re
from collections import Counter, defaultdict
from urllib.parse import quote, unquote

from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, Triple, parse

from serve_app.knowledge.documents import Document, Section, Statement, Term
from serve_app.knowledge.readers.file import File, unreadable
from serve_app.knowledge.readers.outline import LONGEST_HEADING, one_line

_Node = NamedNode | BlankNode | Literal | Triple

_LABEL = NamedNode("http://www.w3.org/2000/01/rdf-schema#label")
_TYPE = NamedNode("http://www.w3.org/1999/02/22-rdf-syntax-ns#type")
_VERBS: dict[_Node, str] = {_LABEL: "is called", _TYPE: "is a"}
_DEEPEST_TERM = 100
_TRIPLE_TERMS = "the file has RDF 1.2 triple terms, which cannot be imported"
# Two small letters must come first, which leaves McDonald and iPhone whole.
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def read(file: File) -> list[Document]:
    triples = _triples(file)
    terms = _Terms(file, triples)
    about: defaultdict[_Node, list[Statement]] = defaultdict(list)
    for s, p, o in triples:
        about[s].append(Statement(terms.node(s), terms.predicate(p), terms.node(o)))
    sections = (
        Section(
            "\n".join(file.counted(_sentence(statement)) for statement in statements),
            (statements[0].s.label,),
            triples=tuple(statements),
        )
        for statements in about.values()
    )
    return [file.document(sections)]


def _triples(file: File) -> list[tuple[_Node, _Node, _Node]]:
    """Each once, in the file's order. Turtle takes in all of N-Triples."""
    found: dict[tuple[_Node, _Node, _Node], None] = {}
    text = file.text()
    # The parser overflows its stack, and ends the process, on triple terms nested deep enough.
    if min(text.count("<<("), text.count(")>>")) > _DEEPEST_TERM:
        raise unreadable(_TRIPLE_TERMS)
    try:
        for quad in parse(text, RdfFormat.TURTLE, base_iri=f"file:///{quote(file.name)}"):
            if isinstance(quad.object, Triple):
                raise unreadable(_TRIPLE_TERMS)
            file.counted(str(quad))
            found[quad.subject, quad.predicate, quad.object] = None
    except (SyntaxError, MemoryError) as error:
        cause = one_line(str(error.args[0]))[:300]
        raise unreadable(f"the file is damaged, or is not Turtle: {cause}") from None
    return list(found)


def _sentence(statement: Statement) -> str:
    sentence = f"{statement.s.label} {statement.p.label} {statement.o.label}"
    return sentence if sentence.endswith((".", "!", "?", "。")) else f"{sentence}."


class _Terms:
    """Gives each node of one file its label and its RDF form."""

    def __init__(self, file: File, triples: list[tuple[_Node, _Node, _Node]]) -> None:
        self._stem = file.stem
        self._scope = hashlib.sha256(file.document_id.encode()).hexdigest()[:12]
        self._nodes: dict[_Node, Term] = {}
        self._predicates: dict[_Node, Term] = {}
        self._unnamed = Counter[str]()
        self._links = {o: (s, p) for s, p, o in triples if isinstance(o, BlankNode)}
        labels = [(s, o) for s, p, o in triples if p == _LABEL and isinstance(o, Literal)]
        # The last one wins: the first that is in English or in no language, else the first.
        labels.sort(key=lambda pair: (pair[1].language or "en").partition("-")[0] != "en")
        self._labels = {s: one_line(o.value) for s, o in reversed(labels) if o.value.strip()}

    def node(self, node: _Node) -> Term:
        if node not in self._nodes:
            if isinstance(node, Literal):
                term = Term(one_line(node.value) or '""', str(node))
            elif isinstance(node, BlankNode):
                # The parser's ids are random, and those of a file mean nothing outside it.
                label = self._labels.get(node) or self._describe(node)
                term = Term(label[:LONGEST_HEADING], f"_:b{self._scope}n{len(self._nodes)}")
            else:
                term = Term(self._name(node), str(node))
            self._nodes[node] = term
        return self._nodes[node]

    def predicate(self, node: _Node) -> Term:
        if node not in self._predicates:
            name = self._name(node)
            if node not in self._labels:
                words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).split()
                name = _VERBS.get(node) or " ".join(w.lower() if w.istitle() else w for w in words)
            self._predicates[node] = Term(name, str(node))
        return self._predicates[node]

    def _name(self, node: _Node) -> str:
        return (self._labels.get(node) or _local_name(str(node)[1:-1]))[:LONGEST_HEADING]

    def _describe(self, node: BlankNode) -> str:
        """Such as "address of Ada", and "address 2 of Ada" for her next one."""
        role, owner = "item", self._stem
        if (link := self._links.get(node)) and isinstance(link[0], NamedNode):
            role, owner = self.predicate(link[1]).label.removeprefix("has "), self._name(link[0])
        self._unnamed[label := f"{role} of {owner}"] += 1
        return label if (count := self._unnamed[label]) == 1 else f"{role} {count} of {owner}"


def _local_name(iri: str) -> str:
    name = re.split("[/#]" if "/" in iri else "[:#]", iri.rstrip("/#"))[-1]
    return one_line(_CAMEL_HUMP.sub(" ", unquote(name).replace("_", " "))) or iri
