import json
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve_app.agent.arguments import read_arguments
from serve_app.agent.citations import Renumbering
from serve_app.agent.reading.markers import MarkerReader
from serve_app.agent.reading.schema import SchemaReader
from serve_app.agent.tools.tool import ToolError
from serve_app.events import Text, Thought
from tests.support.splitting import splits

TOOLS = frozenset({"add", "add_up", "search"})


def shown(reader, piece):
    return [Text(piece)] if reader.passes(piece) else reader.feed(piece)


def read(pieces, reader=None):
    """The whole thoughts, the answer and the calls."""
    reader, events = reader or MarkerReader(TOOLS), []
    for piece in pieces:
        events += shown(reader, piece)
        if reader.cut:
            break
    events += reader.finish()
    thoughts = [""]
    for kind, run in groupby(events, type):
        if kind is Thought:
            for event in run:
                thoughts[-1] += event.text
                thoughts += [""] * event.last
            assert event.last
    answer = "".join(event.text for event in events if type(event) is Text)
    return thoughts[:-1], answer, [(call.name, call.arguments) for call in reader.calls]


ADD = [("add", {"a": 1})]
REPLIES = [
    ("Thought: Easy.\nFinal Answer: 42", ["Easy."], "42", []),
    ("\n**Thought:** Easy.\r\n\r\n**Final Answer**: **42**", ["Easy."], "**42**", []),
    ("## THOUGHT 1:\nEasy.\n\n## final answer:\n42\n", ["Easy."], "42\n", []),
    ("**Final Answer: 42**", [], "**42**", []),
    ("Thought: Easy. Final Answer: 42", ["Easy. "], "42", []),
    ("Thought: the next action: none\nFinal Answer: 1", ["the next action: none"], "1", []),
    ("Final Answer: Write\nAction: add\nThought: x", [], "Write\nAction: add\nThought: x", []),
    ("```text\nThought: Easy.\nFinal Answer: 42\n```\n", ["Easy."], "42", []),
    ("Final Answer:\n```py\nx\n```", [], "```py\nx\n```", []),
    ("<think>\nHm.\nAction: add\n</think>\n\n42", ["Hm.\nAction: add"], "42", []),
    ("<think>Hm.</think>Thought: So.\nFinal Answer: 42", ["Hm.", "So."], "42", []),
    ("Sure.\nFinal Answer: 42", [], "Sure.\n42", []),
    ("Thought: No.\nAction: None\nFinal Answer: 42", ["No."], "42", []),
    ('Thought: Sum.\nAction: add\nArgs: {"a": 1}', ["Sum."], "", ADD),
    ('**Action:** `add`\n**Args:**\n```json\n{\n  "a": 1\n}\n```', [], "", ADD),
    ('Action: "add"\r\nAction Input: {"a": 1}\r\n', [], "", ADD),
    ('Action: add({"a": 1})', [], "", ADD),
    ('Action: add Args: {"a": 1}', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nObservation: 7\nFinal Answer: 7', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nFinal Answer: 7', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nAction: search', [], "", [*ADD, ("search", {})]),
    ('Let me see.\nAction: `add`\nArgs: {"a": 1}', [], "Let me see.\n", ADD),
]
PLAIN = [
    "On Harter \n\nFell\u2028🌊",
    "  Finally, a thought: none.\n",
    "Final",
    "Minutes\nAction: address the leak\nObservation: it drips",
    'Write "Final Answer:" last.',
    "```\nx\nThought: y\n```\nDone",
    "# Title\n**Bold**\n<thing>",
]


@pytest.mark.parametrize(
    ("reply", "thoughts", "answer", "calls"), REPLIES + [(text, [], text, []) for text in PLAIN]
)
def test_what_models_write(reply, thoughts, answer, calls):
    for pieces in ([reply], reply):
        *texts, made = read(pieces)
        assert texts == [thoughts, answer]
        assert [(name, read_arguments(text, None)) for name, text in made] == calls


FRAGMENTS = st.sampled_from(
    [
        *["Thought:", "\nThought: ", "\nAction: ", "action", "\nArgs: ", "\nObservation:"],
        *["Final Answer:", "\nFinal Answer: ", "\n**Final Answer:**", "Final", "add", "_up"],
        *["<think>", "</think>", "```", "\n```\n", "`", "**", "#", ":", ". ", " ", "\n", "\r\n"],
        *['{"a": 1}', "word", "1", " " * 40],
    ]
)


@settings(max_examples=1000)
@given(st.lists(FRAGMENTS, max_size=12).map("".join), st.data())
def test_marked_steps_do_not_depend_on_the_split(reply, data):
    assert read(data.draw(splits(reply))) == read([reply]) == read(reply)


@pytest.mark.parametrize(
    ("pieces", "at_once"),
    [
        (["Fi", "rst", " ", "\n", "Act", "ually"], ["", "First", " ", "\n", "", "Actually"]),
        (["Thought: x", " b ", "\n", "c", "\nFinal"], ["x", " b ", "", "\nc", ""]),
        (["Final Answer: a", "\n", "Thought"], ["a", "\n", "Thought"]),
    ],
)
def test_text_waits_only_while_it_could_be_a_marker(pieces, at_once):
    reader = MarkerReader(TOOLS)
    assert ["".join(event.text for event in shown(reader, each)) for each in pieces] == at_once


@given(st.text(), st.text(min_size=1), st.booleans(), st.sampled_from([None, 2]), st.data())
def test_json_steps_do_not_depend_on_the_split(thought, answer, escaped, indent, data):
    step = {"thought": thought + '🌊"\\', "answer": answer}
    reply = json.dumps(step, ensure_ascii=escaped, indent=indent)
    assert read(data.draw(splits(reply)), SchemaReader()) == ([step["thought"]], answer, [])


def test_a_json_answer_streams_before_its_object_ends():
    reader = SchemaReader()
    assert reader.feed('{"thought": "Ea') == [Thought("Ea")]
    assert reader.feed('sy", "answer": "4\\') == [Thought("sy"), Thought("", True), Text("4")]
    assert reader.feed("n2") == [Text("\n2")]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            '{"thought": "x", "action": "add", "arguments": {"answer": "1"}}',
            (["x"], "", [("add", '{"answer": "1"}')]),
        ),
        ('```json\n{"answer": "42"}\n```', ([], "42", [])),
        ('{"answer": "a\\ud83db\\ud83d"}', ([], "a?b?", [])),
        ("42", ([], "42", [])),
        ('{"thought": "x", "act', (["x"], "", [])),
    ],
)
def test_other_json_steps(reply, expected):
    assert read([reply], SchemaReader()) == read(reply, SchemaReader()) == expected


@pytest.mark.parametrize(
    "text",
    [
        *["{'a': 1}", '{"a": ', "[1]", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud83d"}'],
        *['{"a": 99999999999999999999}', '{"a":' * 60 + "1" + "}" * 60, '{"a":' * 5000],
    ],
    ids=lambda text: text[:20],
)
def test_arguments_that_cannot_be_sent_on_are_refused(text):
    with pytest.raises(ToolError, match="not a JSON object"):
        read_arguments(text, None)


@given(st.data())
def test_citations_are_renumbered_however_they_are_split(data):
    text = "A [1], b[2][3], c [1-2], d [1, 3], e [9], `x[1]`, [0, 1], [2024] [2"
    renumbering = Renumbering([4, 1, 5])
    pieces = [*map(renumbering.feed, data.draw(splits(text))), renumbering.feed("", last=True)]
    assert "".join(pieces) == "A [4], b[1][5], c [4, 1], d [4, 5], e (9), `x[1]`, [0, 1], [2024] [2"
