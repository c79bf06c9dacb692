import pytest

from serve_app.events import (
    Action,
    Done,
    Failed,
    Observation,
    Source,
    Sources,
    Started,
    Text,
    Thought,
)
from serve_app.trustgraph.requests import writer_for
from tests.support.wire import all_of

STEPS = [
    Started("m"),
    Thought("Look"),
    Thought("", last=True),
    Action("search", {"question": "q"}),
    Observation("Found", last=True),
    Text("An "),
    Text("answer"),
    Sources((Source("d", "t", "x", 1.0),)),
]


async def messages(ending, streaming):
    async def events():
        for event in (*STEPS, ending):
            yield event

    return await all_of(writer_for("agent").messages(events(), streaming))


def shape(message):
    assert message["chunk_type"] == message["message_type"]
    keys = "chunk_type", "content", "end_of_message", "end_of_dialog"
    return tuple(message[key] for key in keys)


async def test_a_streamed_run():
    streamed = await messages(Done(), streaming=True)
    assert list(map(shape, streamed)) == [
        ("thought", "Look", False, False),
        ("thought", "", True, False),
        ("action", "search", True, False),
        ("observation", "Found", True, False),
        ("answer", "An ", False, False),
        ("answer", "answer", False, False),
        ("answer", "", True, True),
    ]
    assert streamed[2]["arguments"] == {"question": "q"}
    assert streamed[-1]["sources"][0]["uri"] == "d"


async def test_without_streaming_there_is_one_message():
    [whole] = await messages(Done(), streaming=False)
    assert (shape(whole), whole["answer"]) == (("answer", "An answer", True, True), "An answer")


@pytest.mark.parametrize("streaming", [True, False])
async def test_an_error_ends_the_dialog(streaming):
    *_, last = await messages(Failed("provider", "down"), streaming)
    assert (shape(last), last["error"]["type"]) == (("error", "down", True, True), "agent-error")
