"""A collection's triples as one Arrow table, with the columns s, p, o and g. All of it blocks."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from serve_app.knowledge.rdf import terms
from serve_app.knowledge.rdf.terms import CONTEXT, LABEL, Quad
from serve_app.knowledge.requests import MatchRequest

_SCHEMA = pa.schema([(part, pa.large_string()) for part in Quad._fields])


def table_of(quads: Iterable[Quad]) -> pa.Table:
    columns = list(zip(*quads, strict=True))
    return pa.table(columns, schema=_SCHEMA) if columns else _SCHEMA.empty_table()


def quads_in(table: pa.Table) -> list[Quad]:
    return list(map(Quad, *(table[part].to_pylist() for part in Quad._fields)))


def imported_in(rows: pa.Table) -> pa.Table:
    """In the rows' order."""
    triples = pc.list_flatten(rows["triples"])
    columns = [pc.struct_field(triples, f"{part}_rdf") for part in Quad._fields]
    return pa.table(columns, names=Quad._fields).cast(_SCHEMA)


def extracted_in(rows: pa.Table) -> pa.Table:
    return table_of(
        quad for triple in pc.list_flatten(rows["extracted"]).to_pylist() for quad in _said(triple)
    )


def minted(kind: str, name: str) -> str:
    """An IRI for what has only a name."""
    return terms.iri(f"urn:headwater:{kind}:{quote(name, safe='')}")


def _said(triple: dict[str, Any]) -> Iterator[Quad]:
    s, p, o = triple["s"], triple["p"], triple["o"]
    named = [(minted("entity", s), s), (minted("relation", p), p)]
    if triple["o_is_entity"]:
        named.append((minted("entity", o), o))
    yield Quad(named[0][0], named[1][0], named[2][0] if named[2:] else terms.literal(o))
    yield from (Quad(node, LABEL, terms.literal(name)) for node, name in named)


def distinct(*tables: pa.Table) -> pa.Table:
    """The first of each statement, in order."""
    joined = pa.concat_tables(tables)
    numbered = joined.append_column("n", pa.array(np.arange(len(joined))))
    firsts = numbered.group_by(joined.column_names).aggregate([("n", "min")])["n_min"]
    return joined.take(np.sort(firsts.to_numpy()))


def matching(table: pa.Table, request: MatchRequest) -> pa.Table:
    wanted = pc.field("p") != CONTEXT
    for part in "spg":
        if (term := getattr(request, part)) is not None:
            wanted &= pc.field(part) == term
    if request.o is not None:
        table = table.filter(wanted)
        wanted = pc.field("o").isin(request.o)
        for term in request.o:
            if term.endswith('"'):
                wanted |= pc.starts_with(pc.field("o"), term)
    return table.filter(wanted).slice(0, request.limit)
