"""Which entities each passage mentions, and which it is about.

That depends on the passage alone, so a new document changes nothing of the others.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.graph import names
from serve_app.knowledge.index.arrays import Ints
from serve_app.knowledge.index.postings import Entries
from serve_app.knowledge.index.words import Words, words_of

_QUALIFIER = re.compile(r"[(,\uff08].*", re.DOTALL)


class Labels(NamedTuple):
    """Texts that are each one entity, whatever their case or script, and their passages."""

    texts: Sequence[str]
    rows: Ints

    def entries(self, weight: float = 1) -> Entries:
        words = words_of(self.texts)
        keys, owners, weights = names.labels(words).entries(words)
        return Entries(keys, self.rows[owners], weights * weight)


def entities_of(rows: pa.Table, words: Words) -> tuple[Entries, Entries]:
    """What rows of the store mention and are about. `words` are those of their texts."""
    headings = rows["heading"].to_pylist()
    headed = _heading_labels(headings).entries()
    subjects, objects = triple_labels(rows)
    opening = names.openings(words, np.array([bool(each) for each in headings]))
    mentions = [names.mentions(words), headed, opening, subjects.entries(), objects.entries()]
    about = [headed, opening, subjects.entries(names.WEAK)]
    return Entries.joined(mentions), Entries.joined(about)


def _heading_labels(headings: Sequence[str]) -> Labels:
    """Each part of "Title > Section", also without what follows a bracket or a comma."""
    found = [
        (text, row)
        for row, heading in enumerate(headings)
        for part in heading.split(" > ")
        for text in {part, _QUALIFIER.sub("", part)}
    ]
    return Labels([text for text, _ in found], np.array([row for _, row in found], int))


def triple_labels(rows: pa.Table) -> tuple[Labels, Labels]:
    """The subjects of the rows' triples, and the objects that are not mere values."""
    imported, extracted = (rows[name].combine_chunks() for name in ("triples", "extracted"))
    owners = np.concatenate([pc.list_parent_indices(each) for each in (imported, extracted)])
    imported, extracted = imported.flatten(), extracted.flatten()
    is_literal = pc.starts_with(imported.field("o_rdf"), '"').fill_null(False)
    is_entity = pa.concat_arrays([pc.invert(is_literal), extracted.field("o_is_entity")])
    s, o = (pa.concat_arrays([imported.field(part), extracted.field(part)]) for part in "so")
    linked = np.flatnonzero(is_entity)
    return Labels(s.to_pylist(), owners), Labels(o.take(linked).to_pylist(), owners[linked])
