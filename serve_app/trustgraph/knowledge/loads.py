"""Documents that go straight into a collection."""

import asyncio
import codecs
import hashlib

from serve_app.errors import HeadwaterError
from serve_app.knowledge.rdf.terms import LABEL, TYPE, iri, is_literal, value_of
from serve_app.knowledge.requests import AddTriplesRequest, LoadRequest
from serve_app.trustgraph.knowledge.calling import ask, content_of
from serve_app.trustgraph.knowledge.terms import read_triples
from serve_app.trustgraph.operations import Context, field_of
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields


async def text(context: Context, fields: Fields) -> Message:
    content = await content_of(fields, "text")
    charset = field_of({"charset": fields.get("charset") or "utf-8"}, "charset", str)
    try:
        # Clients say UTF-8 of every file, so the reader finds that out for itself.
        if codecs.lookup(charset).name != "utf-8":
            content = await asyncio.to_thread(lambda: content.decode(charset).encode())
    except (LookupError, ValueError):
        message = f"the text cannot be read in the charset {charset!r:.80}"
        raise HeadwaterError("invalid-request", message) from None
    return await _load_sent(context, fields, content, "text/plain")


async def document(context: Context, fields: Fields) -> Message:
    return await _load_sent(context, fields, await content_of(fields, "data"), "application/pdf")


async def _load_sent(context: Context, fields: Fields, content: bytes, kind: str) -> Message:
    if fields.get("id"):
        name = field_of(fields, "id", str)
    else:
        name = (await asyncio.to_thread(hashlib.sha256, content)).hexdigest()
    return await load(
        context, name, fields.get("collection"), fields.get("metadata"), content, kind
    )


async def load(
    context: Context,
    name: str,
    collection: object,
    metadata: object,
    content: bytes | None = None,
    kind: str = "",
) -> Message:
    """Loads `content`, or else the library's document of that name, and the triples about it."""
    quads = await asyncio.to_thread(read_triples, metadata or [])
    titles = (o for s, p, o, _ in quads if (s, p) == (iri(name), LABEL) and is_literal(o))
    [loaded] = await ask(
        context,
        LoadRequest,
        id=name,
        collection=collection or None,
        graph=context.flow.parameters.get("graph"),
        content=content,
        details={"kind": kind, "title": value_of(next(titles, '""')).text},
    )
    # The commands say of every file that it is a document, which nobody needs to find.
    if any(quad.p != TYPE for quad in quads):
        await ask(context, AddTriplesRequest, collection=collection or None, quads=quads)
    return dict(loaded)
