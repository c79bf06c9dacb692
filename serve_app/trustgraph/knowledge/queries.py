"""Embeddings, and queries by pattern and by vector. The request's keys tell its line."""

import asyncio
from contextlib import aclosing
from itertools import chain
from typing import Annotated, Any

import msgspec

from serve_app.knowledge.rdf.terms import literal
from serve_app.knowledge.requests import EmbedRequest, MatchRequest, NearestRequest
from serve_app.trustgraph.knowledge import terms
from serve_app.trustgraph.knowledge.calling import ask, refuse_filters, results
from serve_app.trustgraph.operations import Context, Replies, field_of
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields, is_streaming

_BatchSize: Any = Annotated[int, msgspec.Meta(gt=0)]


async def embeddings(context: Context, fields: Fields) -> Message:
    texts = [fields["text"]] if "text" in fields else fields.get("texts")
    return {"vectors": list(chain(*await ask(context, EmbedRequest, texts=texts)))}


async def triples(context: Context, fields: Fields) -> Replies:
    request = _pattern(fields)
    size = field_of({"batch_size": fields.get("batch_size") or 20}, "batch_size", _BatchSize)
    streaming, sent = is_streaming(fields), False
    found: list[Message] = []
    async with aclosing(results(context, request)) as lists:
        async for quads in lists:
            found += (terms.write_triple(*quad) for quad in quads)
            if streaming:
                # No batch spans two of the library's lists, which keeps its frame small.
                for start in range(0, len(found), size):
                    yield {"response": found[start : start + size]}
                found, sent = [], True
            await asyncio.sleep(0)
    if not sent:
        yield {"response": found}


def _pattern(fields: Fields) -> MatchRequest:
    refuse_filters(fields, "user_context")
    pattern: Fields = {key: fields[key] for key in ("collection", "limit") if fields.get(key)}
    pattern |= {part: terms.read_node(fields[part]) for part in "sp" if fields.get(part)}
    if o := fields.get("o"):
        is_bare = isinstance(o, str)
        pattern["o"] = [terms.read_node(o), literal(o)] if is_bare else [terms.read_term(o)]
    if fields.get("g", "*") != "*":
        pattern["g"] = terms.read_graph(fields["g"])
    return MatchRequest.checked(pattern)


async def graph_embeddings(context: Context, fields: Fields) -> Message:
    found = await _nearest(context, fields, "entities")
    scored = [each | {"entity": terms.write_term(each["entity"])} for each in found]
    return {"entities": scored if "vector" in fields else [each["entity"] for each in scored]}


async def document_embeddings(context: Context, fields: Fields) -> Message:
    found = await _nearest(context, fields, "passages")
    if "vector" not in fields:
        return {"chunks": [each["text"] for each in found]}
    return {"chunks": [{"chunk_id": "{document_id}#{position}".format(**c)} | c for c in found]}


async def _nearest(context: Context, fields: Fields, of: str) -> list[Fields]:
    refuse_filters(fields, "rdf_type", "attributes", "user_context")
    vectors = [fields["vector"]] if "vector" in fields else fields.get("vectors")
    given = {key: fields.get(key) or None for key in ("collection", "text", "limit")}
    return list(chain(*await ask(context, NearestRequest, of=of, vectors=vectors, **given)))
