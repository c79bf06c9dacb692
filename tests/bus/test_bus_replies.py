import json

from hypothesis import given
from hypothesis import strategies as st

from serve_app.events import Done, Failed, Progress, Reasoning, Source, Sources, Started, Text
from serve_app.trustgraph.bus.records import BLANK_REPLIES
from serve_app.trustgraph.bus.replies import Replies
from serve_app.trustgraph.bus.settings import PulsarConfig
from serve_app.trustgraph.requests import writer_for

ROUTES = st.sampled_from(PulsarConfig(url="pulsar://localhost").routes())
OTHERS = [Reasoning("Hm."), Progress("Looking"), Sources((Source("a", "A", "text", 1.0),) * 2)]
EVENTS = st.lists(st.builds(Text, st.text(max_size=5)) | st.sampled_from(OTHERS), max_size=8)


async def records(route, events, streaming):
    async def stream():
        for event in [Started("mock"), *events]:
            yield event

    replies = Replies(route, streaming)
    encoded = [
        replies.last(message) if message["end_of_stream"] else replies.piece(message)
        async for message in writer_for(route.kind).messages(stream(), streaming)
    ]
    sent = [json.loads(data) for data in encoded if data]
    assert all(record.keys() == BLANK_REPLIES[route.line][route.kind].keys() for record in sent)
    ends = [record.get("end_of_dialog", record.get("end_of_stream")) for record in sent]
    assert ends == [False] * (len(sent) - 1) + [True]
    return sent


@given(ROUTES, EVENTS)
async def test_chunks_are_never_empty_and_join_to_the_whole_answer(route, events):
    texts = [event.text for event in events if isinstance(event, Text) and event.text]
    *chunks, last = await records(route, [*events, Done()], streaming=True)
    [whole] = await records(route, [*events, Done()], streaming=False)
    key = {"prompt": "text", "agent": "content"}.get(route.kind, "response")
    if route.line == "1.7" and route.kind.endswith("-rag"):
        assert [(c["chunk"], c["response"]) for c in chunks] == [(text, None) for text in texts]
        assert (last["chunk"], last["response"]) == (None, "".join(texts))
    else:
        assert [record[key] for record in [*chunks, last]] == [*texts, ""]
    if (route.line, route.kind) == ("1.7", "agent"):
        assert (whole["chunk_type"], whole["answer"]) == (None, "".join(texts))
    else:
        assert whole[key] == "".join(texts)
    assert [record["error"] for record in [*chunks, last, whole]] == [None] * (len(chunks) + 2)


@given(ROUTES, EVENTS, st.booleans())
async def test_a_failure_is_the_last_record_and_holds_no_answer(route, events, streaming):
    *_, last = await records(route, [*events, Failed("provider", "It broke")], streaming)
    assert last["error"].keys() == {"type", "message"}
    assert last["error"]["message"] == "It broke"
    assert not any(last.get(key) for key in ("response", "text", "chunk", "answer"))
