"""Says statements in words: a label for each term, and a sentence for each statement."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import unquote

from serve_app.knowledge.documents import Section, Statement, Term
from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.terms import CONTEXT, LABEL, TYPE, Quad
from serve_app.knowledge.readers.outline import LONGEST_HEADING, one_line

_VERBS = {LABEL: "is called", TYPE: "is a", CONTEXT: "is described as"}
# Two small letters must come first, which leaves McDonald and iPhone whole.
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


class Wording:
    def __init__(self, known: Sequence[Quad], owner_of: Callable[[str], str]) -> None:
        """`known` has the labels, and the links to blank nodes.

        `owner_of` says what a blank node belongs to, if no IRI links to it.
        """
        self._owner_of = owner_of
        self._nodes: dict[str, Term] = {}
        self._predicates: dict[str, Term] = {}
        self._unnamed = Counter[str]()
        self._links = {o: (s, p) for s, p, o, _ in known if terms.is_blank(o)}
        labels = [(s, terms.value_of(o)) for s, p, o, _ in known if p == LABEL and o[0] == '"']
        # The last one wins: the first that is in English or in no language, else the first.
        labels.sort(key=lambda pair: (pair[1].language or "en").lower().partition("-")[0] != "en")
        self._labels = {s: one_line(o.text) for s, o in reversed(labels) if o.text.strip()}
        for node in self._links:  # numbers them in this order, whichever are asked for
            self._node(node)

    def section(self, quads: Iterable[Quad], counted: Callable[[str], str] = str) -> Section:
        """Of statements that share a subject. Each sentence passes through `counted`."""
        statements = tuple(
            Statement(self._node(s), self._predicate(p), self._node(o), g) for s, p, o, g in quads
        )
        text = "\n".join(counted(_sentence(statement)) for statement in statements)
        return Section(text, (statements[0].s.label[:LONGEST_HEADING],), triples=statements)

    def _node(self, node: str) -> Term:
        if node not in self._nodes:
            if terms.is_literal(node):
                label = one_line(terms.value_of(node).text) or '""'
            elif terms.is_blank(node):
                label = (self._labels.get(node) or self._describe(node))[:LONGEST_HEADING]
            elif terms.is_quoted(node):
                s, p, o = terms.parts_of(node)
                label = f"({self._node(s).label} {self._predicate(p).label} {self._node(o).label})"
            else:
                label = self._name(node)
            self._nodes[node] = Term(label, node)
        return self._nodes[node]

    def _predicate(self, node: str) -> Term:
        if node not in self._predicates:
            name = self._name(node)
            if node not in self._labels:
                words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).split()
                name = _VERBS.get(node) or " ".join(w.lower() if w.istitle() else w for w in words)
            self._predicates[node] = Term(name, node)
        return self._predicates[node]

    def _name(self, node: str) -> str:
        name = self._labels.get(node) or _local_name(terms.name_of(node)) or one_line(node)
        return name[:LONGEST_HEADING]

    def _describe(self, node: str) -> str:
        """Such as "address of Ada", and "address 2 of Ada" for her next one."""
        role, owner = "item", self._owner_of(node)
        if (link := self._links.get(node)) and not terms.is_blank(link[0]):
            role, owner = self._predicate(link[1]).label.removeprefix("has "), self._name(link[0])
        self._unnamed[label := f"{role} of {owner}"] += 1
        return label if (count := self._unnamed[label]) == 1 else f"{role} {count} of {owner}"


def _sentence(statement: Statement) -> str:
    sentence = f"{statement.s.label} {statement.p.label} {statement.o.label}"
    return sentence if sentence.endswith((".", "!", "?", "。")) else f"{sentence}."


def _local_name(iri: str) -> str:
    name = re.split("[/#]" if "/" in iri else "[:#]", iri.rstrip("/#"))[-1]
    return one_line(_CAMEL_HUMP.sub(" ", unquote(name).replace("_", " "))) or one_line(iri)
