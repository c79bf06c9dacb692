import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app import (
    Done,
    Failed,
    HeadwaterError,
    Progress,
    Reasoning,
    Result,
    Source,
    Sources,
    Started,
    Text,
)
from serve_app.client.replies import Reader
from serve_app.trustgraph.requests import writer_for
from tests.support.provider import event as framed

words = st.text(min_size=1)
counts = st.none() | st.integers(0, 10**6)
kinds = st.sampled_from(["text-completion", "prompt", "document-rag"])
middles = st.lists(st.one_of(*(st.builds(kind, words) for kind in (Text, Reasoning, Progress))))
sources = st.lists(st.builds(Source, words, words, words, st.floats(0, 1), counts), max_size=3)
endings = st.builds(Done, st.sampled_from(["stop", "length"]), st.just("m"), counts, counts)
values = st.recursive(
    st.integers() | st.text(), lambda inner: st.dictionaries(words, inner), max_leaves=5
)


def wire(kind, events):
    messages = map(writer_for(kind).write, events)
    return b": keep-alive\n\n".join(framed(message) for message in messages if message)


def read(*pieces):
    reader = Reader()
    for piece in (*filter(None, pieces), b""):
        if not reader.ended:
            yield from reader.feed(piece)


@given(kinds, sources, middles, endings, st.lists(st.integers(0, 2000)))
def test_reads_back_what_the_gateway_wrote_however_it_is_cut(kind, found, middle, done, cuts):
    events = [Sources(tuple(found)), Started("m"), Text("first"), *middle, done]
    data = wire(kind, events)
    borders = [0, *sorted(cuts), None]
    assert list(read(*(data[start:end] for start, end in pairwise(borders)))) == events


@given(kinds, middles, st.data())
def test_a_reply_that_stops_anywhere_is_a_failure(kind, middle, data):
    whole = wire(kind, [*middle, Done()])
    with pytest.raises(HeadwaterError, match="closed before"):
        list(read(whole[: data.draw(st.integers(0, len(whole) - 1))]))


@given(kinds, values | st.lists(st.none()))
def test_json_is_one_result_and_no_text(kind, value):
    assert list(read(wire(kind, [Result(value), Done()]))) == [Result(value), Done()]


def test_text_before_a_failure_arrives_first():
    failed = Failed("provider", "overloaded", retryable=True)
    events = read(wire("prompt", [Text("so far"), failed]))
    assert next(events) == Text("so far")
    with pytest.raises(HeadwaterError) as raised:
        next(events)
    assert raised.value.event == failed


@given(
    st.binary()
    | st.dictionaries(st.sampled_from(["error", "object", "sources", "response"]), values).map(
        lambda message: json.dumps(message).encode()
    )
)
def test_nonsense_is_a_headwater_error(payload):
    with pytest.raises(HeadwaterError):
        list(read(b"data: " + payload + b"\n\n"))
