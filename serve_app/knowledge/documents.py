"""A document, from what a reader finds in a file to the passages that are stored."""

import hashlib

import msgspec
from msgspec import Struct

# A document is stored in one commit, so the vectors of all its passages are in memory at once.
MOST_PASSAGES = 250_000


class Term(Struct, frozen=True, omit_defaults=True):
    """A node or predicate. One that was imported keeps its RDF form, in N-Triples notation."""

    label: str
    rdf: str | None = None


class Statement(Struct, frozen=True, omit_defaults=True):
    s: Term
    p: Term
    o: Term
    # The named graph, in N-Triples notation.
    g: str = ""


class Section(Struct, frozen=True, omit_defaults=True):
    """Text that no heading interrupts, with the headings above it, outermost first.

    Blank lines part its paragraphs. If it has triples, each line of its text says one, in order.
    """

    text: str
    headings: tuple[str, ...] = ()
    page: int | None = None
    triples: tuple[Statement, ...] = ()


class Document(Struct, frozen=True, omit_defaults=True):
    """`warnings` tell the user what of the file could not be read."""

    id: str
    title: str
    sections: tuple[Section, ...]
    warnings: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        """Equal for two files that read the same, however each was saved."""
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()


class Passage(Struct, frozen=True):
    """A piece of one section. `heading` is a line that says where in the document it stands."""

    heading: str
    body: str
    page: int | None = None
    triples: tuple[Statement, ...] = ()

    @property
    def text(self) -> str:
        """What is embedded, searched and shown to the model."""
        return "\n".join(filter(None, (self.heading, self.body)))
