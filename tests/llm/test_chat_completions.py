import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Reasoning, Text
from serve_app.llm.chat_completions import ChunkParser
from tests.support.provider import chunk, ending, event
from tests.support.splitting import splits


def parse(*pieces, content_type="text/event-stream"):
    parser, events = ChunkParser(content_type), []
    for piece in (*pieces, b""):
        events += [] if parser.over else parser.feed(piece)
    return events, parser.ending()


def letters(events):
    return [(type(event), letter) for event in events for letter in event.text]


@given(st.lists(st.builds(Text, st.text()) | st.builds(Reasoning, st.text())), st.data())
def test_output_keeps_its_order_wherever_the_bytes_are_cut(sent, data):
    wire = b"".join(chunk(e.text) if type(e) is Text else chunk(reasoning=e.text) for e in sent)
    events, done = parse(*data.draw(splits(wire + ending("length"))))
    assert letters(events) == letters(sent)
    assert done == Done("length", in_token=3, out_token=7)


@given(st.data())
def test_a_stream_cut_before_its_finish_reason_is_an_error(data):
    wire = chunk("one") + chunk("two", finish="stop").rstrip()
    with pytest.raises(HeadwaterError, match="before the answer was finished"):
        parse(wire[: data.draw(st.integers(1, len(wire) - 1))])


@given(st.binary())
def test_any_bytes_give_our_own_error(noise):
    with pytest.raises(HeadwaterError):
        parse(b"data: " + noise + b"\n\n")


def test_running_totals_are_not_summed():
    counts = [{"prompt_tokens": 3, "completion_tokens": 1}, {"completion_tokens": 2}]
    _, done = parse(*(event({"usage": usage}) for usage in counts), chunk(finish="stop"))
    assert (done.in_token, done.out_token) == (3, 2)


def test_a_refusal_is_text_with_a_filtered_ending():
    assert parse(chunk(refusal="No."), ending(usage=None)) == (
        [Text("No.")],
        Done("content_filter"),
    )


def test_a_server_that_cannot_stream_still_answers():
    body = json.dumps({"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]})
    pieces = body[:9].encode(), body[9:].encode()
    assert parse(*pieces, content_type="application/json") == ([Text("whole")], Done())
