"""RDF terms as strings in N-Triples notation. Each has one spelling, so they compare as text.

An IRI or a blank node's name may be any text, since other stores let anything in.
"""

import re
from typing import NamedTuple

import msgspec

LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
TYPE = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>"
# Joins an entity to text that makes it findable. Such a statement is no part of the graph.
CONTEXT = "<urn:headwater:context>"

_STRING = "http://www.w3.org/2001/XMLSchema#string"
_UNSAFE = re.compile(r'[\x00-\x20<>"{}|^`\\]')
_ESCAPE = re.compile(r"\\u([0-9A-F]{4})")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"[^ ]*|[^ ]+')


class Quad(NamedTuple):
    """`g` is empty for the default graph."""

    s: str
    p: str
    o: str
    g: str = ""


class Value(NamedTuple):
    text: str
    datatype: str = ""
    language: str = ""


def iri(text: str) -> str:
    return f"<{_escaped(text)}>"


def blank(name: str) -> str:
    return f"_:{_escaped(name)}"


def literal(text: str, datatype: str = "", language: str = "") -> str:
    string = msgspec.json.encode(text).decode()
    if language:
        return f"{string}@{_escaped(language)}"
    return f"{string}^^{iri(datatype)}" if datatype and datatype != _STRING else string


def quoted(s: str, p: str, o: str) -> str:
    return f"<<( {s} {p} {o} )>>"


def is_blank(term: str) -> bool:
    return term.startswith("_")


def is_literal(term: str) -> bool:
    return term.startswith('"')


def is_quoted(term: str) -> bool:
    return term.startswith("<<")


def name_of(term: str) -> str:
    """Of an IRI or a blank node."""
    return _unescaped(term[2:] if is_blank(term) else term[1:-1])


def value_of(term: str) -> Value:
    end = term.rindex('"') + 1
    text, rest = msgspec.json.decode(term[:end]), term[end:]
    if rest.startswith("@"):
        return Value(text, language=_unescaped(rest[1:]))
    return Value(text, name_of(rest[2:]) if rest else "")


def parts_of(term: str) -> list[str]:
    """The three terms of a quoted triple."""
    levels: list[list[str]] = [[]]
    for token in _TOKEN.findall(term[4:-4]):
        if token == "<<(":
            levels.append([])
        else:
            part = quoted(*levels.pop()) if token == ")>>" else token
            levels[-1].append(part)
    return levels[0]


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04X}", text)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
