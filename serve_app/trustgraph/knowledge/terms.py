"""Terms and triples, between the forms of either release line and N-Triples notation."""

import re

from serve_app.errors import HeadwaterError
from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.terms import Quad
from serve_app.trustgraph.replies import Message

# The loading commands send a blank node as an IRI, with the name that rdflib gave it: a number
# that is new each time that the file is read, and a count. It goes back to them as an IRI too.
LOADED_BLANK = re.compile(r"_:n([0-9a-f]{32})b\d+")
_DEEPEST_TERM = 8
_LOOKS_LIKE_AN_IRI = re.compile(r"([a-z][a-z0-9+.-]*://|(urn|mailto|tel|tag|did|doi):)\S+")


def read_triples(triples: object) -> list[Quad]:
    if not isinstance(triples, list):
        raise _bad("triples must be a list")
    return [read_triple(triple) for triple in triples]


def read_triple(triple: object, depth: int = 0) -> Quad:
    if not isinstance(triple, dict):
        raise _bad("a triple must be an object with s, p and o")
    s, p = read_node(triple.get("s"), depth), read_node(triple.get("p"), depth)
    graph = triple.get("g")
    return Quad(s, p, read_term(triple.get("o"), depth), read_graph(graph) if graph else "")


def read_graph(name: object) -> str:
    if not isinstance(name, str):
        raise _bad("g must be text")
    return terms.iri(name) if name else ""


def read_node(term: object, depth: int = 0) -> str:
    """A subject or predicate. 2.11 marks one as a literal unless it looks like a web address."""
    node = _named(term) if isinstance(term, str) else read_term(term, depth)
    return _named(terms.value_of(node).text) if terms.is_literal(node) else node


def read_term(term: object, depth: int = 0) -> str:
    match term:
        case {"t": "b", "d": str(name)} if name:
            return terms.blank(name)
        case {"t": "i", "i": str(name)} | {"e": True, "v": str(name)}:
            return _named(name)
        case {"t": "t", "tr": triple}:
            if depth == _DEEPEST_TERM:
                raise _bad(f"quoted triples may nest {_DEEPEST_TERM} levels deep")
            return terms.quoted(*read_triple(triple, depth + 1)[:3])
        case {"t": "l", "v": str(text), **more} | {"e": False, "v": str(text), **more}:
            datatype, language = more.get("dt") or "", more.get("ln") or ""
            if isinstance(datatype, str) and isinstance(language, str):
                return terms.literal(text, datatype, language)
        case str():
            if _LOOKS_LIKE_AN_IRI.fullmatch(term) or LOADED_BLANK.fullmatch(f"_:{term}"):
                return _named(term)
            return terms.literal(term)
    raise _bad(f"{term!r:.80} is not a term")


def _named(name: str) -> str:
    if not name:
        raise _bad("an IRI is empty")
    return f"_:{name}" if LOADED_BLANK.fullmatch(f"_:{name}") else terms.iri(name)


def _bad(cause: str) -> HeadwaterError:
    return HeadwaterError("invalid-request", cause)


def write_triple(s: str, p: str, o: str, g: str = "") -> Message:
    triple: Message = {"s": write_term(s), "p": write_term(p), "o": write_term(o)}
    return triple | {"g": terms.name_of(g)} if g else triple


def write_term(term: str) -> Message:
    """With the keys of both lines."""
    if terms.is_literal(term):
        text, datatype, language = terms.value_of(term)
        # 2.11's tg-graph-to-turtle reads `d` and `l`.
        more = {"dt": datatype, "d": datatype, "ln": language, "l": language}
        return {"t": "l", "v": text, "e": False} | {key: v for key, v in more.items() if v}
    if terms.is_quoted(term):
        return {"t": "t", "tr": write_triple(*terms.parts_of(term)), "v": term, "e": False}
    name = terms.name_of(term)
    if terms.is_blank(term) and not LOADED_BLANK.fullmatch(term):
        return {"t": "b", "d": name, "v": term, "e": True}
    return {"t": "i", "i": name, "v": name, "e": True}
