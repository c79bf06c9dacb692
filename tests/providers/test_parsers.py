"""Awkward replies, by kind, in every wire format."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app import sse
from serve_app.events import Done, Reasoning, Text, ToolCall
from serve_app.llm.adapters.chat_completions import ChunkParser
from serve_app.llm.adapters.converse import FrameParser
from serve_app.llm.adapters.messages import EventParser
from serve_app.llm.adapters.ollama import LineParser
from serve_app.llm.refusals import ProviderError
from tests.providers import wires
from tests.providers.wires import as_json, joined
from tests.support.splitting import splits

CHAT, MESSAGES, CONVERSE, OLLAMA = wires.Chat(), wires.Messages(), wires.Converse(), wires.Ollama()
PARSERS = {
    wires.Chat: ChunkParser,
    wires.Messages: EventParser,
    wires.Converse: FrameParser,
    wires.Ollama: LineParser,
}
SAID = [Text("one "), Text("two")]
CALL = ToolCall("a", "depth", '{"river": "Wend"}')
COUNTED = Done(in_token=3, out_token=7)
every_wire = pytest.mark.parametrize("wire", [CHAT, MESSAGES, CONVERSE, OLLAMA], ids=repr)
text_wires = pytest.mark.parametrize("wire", [CHAT, MESSAGES, OLLAMA], ids=repr)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


def parse(wire, *pieces):
    parser, events = PARSERS[type(wire)]("m:m"), []
    for piece in (*filter(None, pieces), b""):
        events += [] if parser.over else parser.feed(piece)
    return events + parser.ending()


def outcome(wire, data):
    """The text and the ending, which are the same if the bytes come one by one."""
    whole, bytewise = parse(wire, data), parse(wire, *(bytes([byte]) for byte in data))
    assert (joined(whole, Text), whole[-1]) == (joined(bytewise, Text), bytewise[-1])
    return joined(whole, Text), whole[-1]


def letters(events):
    return [(type(event), letter) for event in events for letter in event.text]


def places(value):
    """Every container and key within a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(len(value))):
            yield value, key
            yield from places(value[key])


@every_wire
@given(
    st.lists(st.builds(Text, st.text()) | st.builds(Reasoning, st.text()), max_size=5), st.data()
)
def test_output_keeps_its_order_wherever_the_bytes_are_cut(wire, said, data):
    *events, done = parse(wire, *data.draw(splits(wire.stream(said, "length"))))
    assert letters(events) == letters(said)
    assert done == Done("length", in_token=3, out_token=7)


@every_wire
def test_a_stream_cut_anywhere_before_its_finish_reason_is_an_error(wire):
    data = wire.framed([*wire.opening(SAID), wire.closing("stop")[0]]).rstrip(b"\n")
    for length in range(len(data)):
        with pytest.raises(ProviderError, match="before the answer was finished"):
            parse(wire, data[:length])


@every_wire
def test_nothing_need_follow_the_finish_reason(wire):
    data = wire.framed([*wire.opening(SAID), wire.closing("stop")[0]])
    text, done = outcome(wire, data if wire is CONVERSE else data.rstrip())
    assert (text, done.finish_reason) == ("one two", "stop")


@pytest.mark.parametrize("wire", [CHAT, CONVERSE], ids=repr)
def test_counts_that_were_cut_off_are_unknown(wire):
    data = wire.framed([*wire.opening(SAID), *wire.closing("stop")[:2]])
    assert outcome(wire, data[:-9]) == ("one two", Done())


@text_wires
@pytest.mark.parametrize(
    "restyle",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"data: ", b"data:"),
        lambda data: data.replace(b"\n\n", b" \n\n: ping\n\ndata:\n\nid: 1\n\ndata: null\n\n"),
        lambda data: b"\n \n" + data.replace(b"}\n", b"}\n\n"),
        lambda data: b"\xef\xbb\xbf" + data,
    ],
    ids=["crlf", "no-space", "keep-alives", "blank-lines", "bom"],
)
def test_the_style_of_lines_changes_nothing(wire, restyle):
    assert outcome(wire, restyle(wire.stream(SAID))) == ("one two", COUNTED)


@every_wire
@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["a\ud83c", "\udf0ab"], "a🌊b"),
        (["a\ud83c", "b", "\udf0a"], "a\ufffdb\ufffd"),
        (["a\u2028b\u0085", "\n\n", " ", "\x00"], "a\u2028b\u0085\n\n \x00"),
    ],
    ids=["split-pair", "lone-halves", "line-breaks"],
)
def test_odd_characters(wire, pieces, text):
    assert outcome(wire, wire.stream([Text(piece) for piece in pieces])) == (text, COUNTED)


@every_wire
def test_invalid_utf8_costs_one_character(wire):
    messages = wire.opening(SAID) + wire.closing("stop")
    data = b"".join(wire.wrap(m, as_json(m).replace(b"one ", b"o\xffe ")) for m in messages)
    assert outcome(wire, data) == ("o\ufffde two", COUNTED)


@pytest.mark.parametrize("wire", [CHAT, MESSAGES, CONVERSE], ids=repr)
def test_a_pair_split_between_pieces_of_arguments_is_joined(wire):
    call, _ = parse(wire, wire.stream([ToolCall("a", "f", '{"a":"\ud83c\udf0a"}    ')]))
    assert json.loads(call.arguments) == {"a": "🌊"}


@every_wire
@given(json_values)
def test_fields_that_are_not_needed_may_hold_anything(wire, value):
    messages = wire.opening(SAID) + wire.closing("stop")
    messages = json.loads(json.dumps(messages))
    spare = ("id", "model", "role", "index", "contentBlockIndex", "metrics", "usage", "eval_count")
    for holder, key in list(places(messages)):
        if isinstance(holder, dict):
            holder.update({"novel": value} | ({key: value} if key in spare else {}))
    events = parse(wire, wire.framed(messages))
    assert (joined(events, Text), events[-1].finish_reason) == ("one two", "stop")


@every_wire
@pytest.mark.parametrize("value", [None, True, 1.5, "x\ud83c", [], [1], {}, {"a": []}], ids=ascii)
def test_no_field_of_any_type_escapes_as_another_error(wire, value):
    said = [Reasoning("hm"), Text("one"), CALL]
    for messages in (wire.opening(said) + wire.closing("stop"), [wire.whole(said)]):
        sound = json.loads(json.dumps(messages))
        for number, message in enumerate(copy := json.loads(json.dumps(messages))):
            for holder, key in list(places(message)):
                kept, holder[key] = holder[key], value
                frames = [wire.frame(m) for m in sound] if len(copy) > 1 else [as_json(message)]
                if len(copy) > 1:
                    frames[number] = wire.wrap(sound[number], as_json(message))
                holder[key] = kept
                try:
                    events = parse(wire, *frames)
                except ProviderError as error:
                    error.message.encode()
                else:
                    assert type(msgspec.json.decode(msgspec.json.encode(events))) is list


@every_wire
@given(st.binary() | st.sampled_from([b"[" * 100_000, b'{"a":' * 100_000]))
def test_any_bytes_give_our_own_error(wire, noise):
    for data in (noise, wire.wrap({"type": "x", "event": "x"}, noise)):
        with pytest.raises(ProviderError):
            parse(wire, data)


@every_wire
def test_a_message_that_cannot_be_read_is_not_skipped(wire):
    messages = wire.opening(SAID) + wire.closing("stop")
    data = b"".join(wire.wrap(m, as_json(m).replace(b'"two"', b"two")) for m in messages)
    with pytest.raises(ProviderError, match="its reply is not"):
        parse(wire, data)


@every_wire
@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_body_is_read_whatever_was_asked_for(wire, indent):
    assert outcome(wire, json.dumps(wire.whole(SAID), indent=indent).encode()) == (
        "one two",
        COUNTED,
    )
    with pytest.raises(ProviderError, match="engine died"):
        parse(wire, json.dumps(wire.error("engine died"), indent=indent).encode())
    with pytest.raises(ProviderError, match="its reply is not"):
        parse(wire, b"<html>Sign in</html>")


@every_wire
def test_a_message_has_a_limit(wire, monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1000)
    for data in (wire.stream([Text("x" * 5000)]), as_json(wire.whole([Text("x" * 5000)]))):
        with pytest.raises(ProviderError, match="over") as caught:
            parse(wire, *(data[at : at + 500] for at in range(0, len(data), 500)))
        assert caught.value.code == "provider"


def test_a_damaged_frame_is_an_error():
    data = CONVERSE.stream(SAID)
    for at in range(1, len(data)):
        with pytest.raises(ProviderError, match="damaged"):
            parse(CONVERSE, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])


def chunks(*deltas, finish="stop"):
    return CHAT.framed([*map(CHAT.chunk, deltas), CHAT.chunk({}, finish)])


@pytest.mark.parametrize(
    "messages",
    [
        [{"choices": []}, {"choices": [{"index": 0}]}, CHAT.chunk({"content": "one"}, "stop")],
        [CHAT.chunk({"content": [{"type": "text", "text": "one"}, {"type": "image"}]}, "stop")],
        [CHAT.chunk({"content": "one", "reasoning": {"effort": 1}}, "eos_token")],
        [CHAT.chunk({"content": "one"}, ""), CHAT.whole([Text("one")]) | {"usage": None}],
        [{"message": "ping"}, CHAT.chunk({"content": "one"}, "stop") | {"error": None}],
    ],
    ids=["no-delta", "parts", "odd-reasoning", "answer-repeated", "heartbeat"],
)
def test_shapes_of_chunks(messages):
    assert parse(CHAT, CHAT.framed(messages)) == [Text("one"), Done()]


def test_running_totals_are_not_summed():
    counts = [{"prompt_tokens": 3.0, "completion_tokens": 1}, {"completion_tokens": "7"}]
    assert parse(CHAT, CHAT.framed({"usage": usage} for usage in counts), chunks()) == [COUNTED]


def test_a_refusal_is_text_with_a_filtered_ending():
    assert parse(CHAT, chunks({"refusal": "No."})) == [Text("No."), Done("content_filter")]


def test_a_whole_answer_of_gemini_loses_its_thought():
    message = {
        "content": "<thought>hm</thought>one",
        "extra_content": {"google": {"thought": True}},
    }
    events = parse(CHAT, as_json({"choices": [{"message": message}]}))
    assert events == [Reasoning("hm"), Text("one"), Done()]


def piece(arguments, name=None, **more):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}} | more]}


@pytest.mark.parametrize(
    "deltas",
    [
        [piece('{"a"', "f", index=0), piece("", "g", index=1), piece(": 1}", index=0)],
        [piece('{"a": 1}', "f", index=0, id="x"), piece("{}", "g", index=0, id="y")],
        [piece('{"a": 1}', "f", id="0"), piece("{}", "g", id="0")],
        [piece('{"a"', "f", index=0), piece(": 1}", "f", index=0), piece(None, "g", index=1)],
        [piece({"a": 1}, "f", index=0), piece({}, "g", index=1)],
    ],
    ids=["interleaved", "one-index", "no-index", "name-repeated", "objects"],
)
def test_calls_are_told_apart(deltas):
    *calls, done = parse(CHAT, chunks(*deltas))
    assert [(call.name, call.arguments) for call in calls] == [("f", '{"a": 1}'), ("g", "{}")]
    assert len({call.id for call in calls} - {""}) == 2
    assert done.finish_reason == "tool_calls"


def test_a_call_cut_by_the_limit_does_not_look_whole():
    events = parse(CHAT, chunks(piece("", "f", id="x"), finish="length"))
    assert events == [ToolCall("x", "f", ""), Done("length")]


@pytest.mark.parametrize(
    ("wire", "reason"),
    [
        (CHAT, "error"),
        (CHAT, "abort"),
        (CHAT, "function_call_filter: MALFORMED_FUNCTION_CALL"),
        (MESSAGES, "schema_enforcement_failed"),
        (CONVERSE, "malformed_tool_use"),
    ],
)
def test_some_finish_reasons_are_failures(wire, reason):
    with pytest.raises(ProviderError, match=reason.lower()):
        parse(wire, wire.stream(SAID, reason))


@pytest.mark.parametrize(
    ("wire", "data", "code"),
    [
        (CHAT, b'{\n "error": {\n  "code": 429,\n  "message": "why"\n }\n}\n', "rate-limited"),
        (CHAT, b'error: {"code": 400, "message": "why"}\n\ndata: [DONE]\n\n', "invalid-request"),
        (CHAT, b'data: {"object": "error", "message": "why", "code": 400}\n\n', "invalid-request"),
        (CONVERSE, CONVERSE.breakdown("why", "throttlingException"), "rate-limited"),
        (CONVERSE, CONVERSE.breakdown("why", "validationException"), "invalid-request"),
    ],
    ids=["gemini", "llama.cpp", "vllm", "throttled", "invalid"],
)
def test_errors_in_odd_places_keep_their_cause(wire, data, code):
    with pytest.raises(ProviderError, match=r"^why$") as caught:
        parse(wire, *(bytes([byte]) for byte in wire.framed(wire.opening(SAID)) + data))
    assert caught.value.code == code
