import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app import sse
from serve_app.errors import HeadwaterError
from tests.support.splitting import splits

lines = st.text(min_size=1).map(lambda text: text.replace("\r", "r").replace("\n", "n").encode())
events = st.lists(st.lists(lines, min_size=1, max_size=3), max_size=5)


def decode(*pieces):
    decoder = sse.Decoder()
    return [data for piece in pieces for data in decoder.feed(piece)]


@given(events, st.sampled_from([b"\n", b"\r", b"\r\n"]), st.data())
def test_events_survive_any_line_ending_and_any_split(events, newline, data):
    wire = b"".join(
        newline.join([b": ping", b"event: x", *(b"data: " + line for line in event), b"", b""])
        for event in events
    )
    assert decode(*data.draw(splits(wire))) == [b"\n".join(event) for event in events]


def test_an_event_counts_only_once_its_blank_line_has_come():
    assert decode(b"data: a\n") == []
    assert decode(b"data: a\n\ndata: cu") == [b"a"]


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 100)
    assert len(decode(*[b"data: fine\n\n"] * 50)) == 50
    with pytest.raises(HeadwaterError, match="an event is over"):
        decode(b"data: ", *[b"x" * 10] * 11)
