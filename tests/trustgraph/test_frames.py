import json

import pytest

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Failed, Reasoning, Source, Sources, Started, Text, Triple
from serve_app.trustgraph.frames import MAX_FRAME_BYTES, frame_of
from serve_app.trustgraph.requests import writer_for
from tests.support.wire import all_of


async def messages_of(kind, *events):
    async def stream():
        for event in events:
            yield event

    return await all_of(writer_for(kind).messages(stream(), streaming=True))


@pytest.mark.parametrize(("count", "id_size", "kept"), [(1000, 9, 1000), (1000, 1000, 250)])
async def test_sources_are_cut_to_fit_a_frame(count, id_size, kept):
    sources = tuple(Source(f"{n:0{id_size}}", "T", "é" * 2000, 1.0) for n in range(count))
    triples = (Triple("s" * 100, "p", "o", 1),) * 10_000
    for message in await messages_of("graph-rag", Sources(sources, (), triples), Done()):
        frame = frame_of("a", message)
        reply = json.loads(frame)["response"]
        assert len(frame) <= MAX_FRAME_BYTES and reply["sources_cut"]
        assert [each["uri"] for each in reply["sources"]] == [s.document_id for s in sources[:kept]]


async def test_an_answer_is_never_cut_but_an_error_is():
    text, failure = await messages_of("agent", Text("a" * 2**20), Failed("provider", "b" * 2**20))
    with pytest.raises(HeadwaterError, match="use REST"):
        frame_of("a", text)
    assert json.loads(frame_of("a", failure))["error"]["message"] == "b" * 1000


async def test_a_model_that_cannot_stream_answers_in_one_last_message():
    events = Started("m", whole=True), Reasoning("Hm"), Text("Hi"), Done(model="m", out_token=2)
    (only,) = await messages_of("text-completion", *events)
    assert (only["response"], only["reasoning"], only["out_token"]) == ("Hi", "Hm", 2)
    first, last = await messages_of("document-rag", Sources((Source("d", "T", "x", 1),)), *events)
    assert (last["response"], last["sources"]) == ("Hi", first["sources"])
    assert only["end_of_stream"] and last["end_of_session"]
