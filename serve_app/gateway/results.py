"""Replies that are a JSON value, and not an answer."""

from starlette.requests import Request

from serve_app.events import Done, Result
from serve_app.gateway.reading import read_query
from serve_app.gateway.responses import CallResponse
from serve_app.service import Reply, Stream
from serve_app.trustgraph.replies import Message, Writer
from serve_app.trustgraph.requests import Fields


class PlainWriter(Writer):
    """Without streaming, the reply is the result and nothing else."""

    def whole(self, reply: Reply) -> Message:
        if not reply.sources:
            return dict(reply.value)
        found = super().whole(reply)
        return {
            "results": found["sources"],
            **{k: found[k] for k in ("path", "triples") if k in found},
        }


def query_of(request: Request) -> Fields:
    query = read_query(request)
    return {**query, "streaming": query.get("streaming") == "true"}


def result_response(request: Request, value: Message, keep_alive: float) -> CallResponse:
    """A value that is at hand, as the result of a call."""

    async def events() -> Stream:
        yield Result(value)
        yield Done()

    streaming = query_of(request)["streaming"]
    return CallResponse(PlainWriter().messages(events(), streaming), streaming, keep_alive)
