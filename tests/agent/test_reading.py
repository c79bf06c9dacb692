import json
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve_app.agent.arguments import read_arguments
from serve_app.agent.citations import Renumbering
from serve_app.agent.reading.markers import MarkerReader
from serve_app.agent.reading.schema import SchemaReader
from serve_app.agent.settings import Argument, ToolSettings
from serve_app.agent.tools.tool import Tool, ToolError, parameters_of
from serve_app.events import Text, Thought
from tests.support.splitting import splits

TOOLS = frozenset({"add", "add_up", "search"})
SEARCH = Tool(ToolSettings(), "search", "", parameters_of([Argument(name="q")]), None)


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
OBJECT = '{"name": "add", "arguments": {"a": 1}}'
TAGGED = f"<tool_call>\n{OBJECT}\n</tool_call>"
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
    ("Thought: No.\nAction: No action needed.\nFinal Answer: 42", ["No."], "42", []),
    ("Thought: So.\n\n**Final Answer**\n42", ["So."], "42", []),
    ("Thought: So.\n### Final Answer\r\n\r\n42", ["So."], "42", []),
    ("Thought\uff1a好。Final Answer\uff1a42", ["好。"], "42", []),
    ("Thought: So.\nAction: Final Answer\nAction Input: 42", ["So."], "42", []),
    ('Action: final_answer\nArgs: {"answer": "42"}', [], "42", []),
    ('Action: Final Answer\nArgs: {"answer": "42"}\nFinal Answer: 42', [], "42", []),
    ("Action: Finish[42]", [], "42", []),
    ("Action: add(a=1)", [], "", ADD),
    ("Action: add\nParameters: {'a': 1,}", [], "", ADD),
    ('Action\uff1aadd\nArgs\uff1a{"a": 1}', [], "", ADD),
    ('Thought: Sum.\nAction: add\nArgs: {"a": 1}', ["Sum."], "", ADD),
    ('**Action:** `add`\n**Args:**\n```json\n{\n  "a": 1\n}\n```', [], "", ADD),
    ('Action: "add"\r\nAction Input: {"a": 1}\r\n', [], "", ADD),
    ('Action: add({"a": 1})', [], "", ADD),
    ('Action: add Args: {"a": 1}', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nObservation: 7\nFinal Answer: 7', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nFinal Answer: 7', [], "", ADD),
    ('Action: add\nArgs: {"a": 1}\nAction: search', [], "", [*ADD, ("search", {})]),
    ('Let me see.\nAction: `add`\nArgs: {"a": 1}', [], "Let me see.\n", ADD),
    ('1. Thought: Sum.\n2. Action: add\n3. Action Input: {"a": 1}', ["Sum."], "", ADD),
    ('- **Action:** add\n- **Args:** {"a": 1}\n- Observation: 7', [], "", ADD),
    ("* Thought: So.\n* *Final Answer: 42*", ["So."], "*42*", []),
    ("10) Thought: Sum: 5. Final Answer: 5", ["Sum: 5. "], "5", []),
    ("Sure.\n  - Action: add(a=1)", [], "Sure.\n", ADD),
    ("Question: Sum?\nThought: Easy.\nFinal Answer: 42", ["Easy."], "42", []),
    ("**Question:** Sum?\r\n\r\n**Final Answer:** 42", [], "42", []),
    ("1. Question: Sum?\n2. Action: add(a=1)", [], "", ADD),
    (TAGGED, [], "", ADD),
    (f"Question: Sum?\n{TAGGED}", [], "", ADD),
    (f"{TAGGED}\n{TAGGED}{TAGGED}\nObservation: 7", [], "", ADD * 3),
    (f"Thought: Sum.\n{TAGGED}", ["Sum."], "", ADD),
    (f"Let me see. {TAGGED}", [], "Let me see. ", ADD),
    ("<tool_call>{'name': 'add', 'arguments': {'a': 1}}</tool_call>", [], "", ADD),
    (f"Final Answer: {TAGGED}", [], TAGGED, []),
    ('Action: {"action": "add", "action_input": {"a": 1}}', [], "", ADD),
    (f"Thought: Sum.\nAction:\n```json\n{OBJECT}\n```\nObservation: 7", ["Sum."], "", ADD),
    (f"Sure.\nAction:\n```\n{OBJECT}\n```", [], "Sure.\n", ADD),
    (f"- Action: `{OBJECT}`", [], "", ADD),
    ('Action: {"arguments": "{\\"a\\": 1}", "name": "add"}', [], "", ADD),
    ('Action: {"tool": "add", "a": 1}', [], "", ADD),
    ('Action: {"action": "Final Answer", "action_input": "x=5"}', [], "x=5", []),
]
PLAIN = [
    "1. Mix\n2. Bake\n- Serve\n12",
    "- Action: add the flour\n- Action: call Ann",
    "1. Situation: a test\n2. Thought: I will fail\n3. Action: {your plan}",
    "Questions are welcome.",
    "Question: Who?\nAnswer: Ann.\n",
    "Question: Who mends it?\nAction: call Ann",
    "Question: " + "why " * 1100,
    f"Write <tool_call> tags, as in `{TAGGED}`.",
    f"```\n{TAGGED}\n```",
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
        *['{"a": 1}', "word", "1", " " * 40, "Final Answer", "\uff1a", "。", "finish"],
        *["- ", "\n2. ", "* ", "Action:", "Question:", "Question: q\n", "json", "{", "<", ">"],
        *["<tool_call>", "</tool_call>", OBJECT, TAGGED],
    ]
)


@settings(max_examples=1500)
@given(st.lists(FRAGMENTS, max_size=12).map("".join), st.data())
def test_marked_steps_do_not_depend_on_the_split(reply, data):
    assert read(data.draw(splits(reply))) == read([reply]) == read(reply)


@pytest.mark.parametrize(
    ("pieces", "at_once"),
    [
        (["Fi", "rst", " ", "\n", "Act", "ually"], ["", "First", " ", "\n", "", "Actually"]),
        (["Thought: x", " b ", "\n", "c", "\nFinal"], ["x", " b ", "", "\nc", ""]),
        (["Final Answer: a", "\n", "Thought"], ["a", "\n", "Thought"]),
        (["1", ". ", "Mix", " a", " <", "b"], ["", "", "1. Mix", " a", " ", "<b"]),
        (["Question", "s"], ["", "Questions"]),
        (["Question: a", "\n", "B"], ["", "", "Question: a\nB"]),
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
        ("Write {x}.", ([], "Write {x}.", [])),
        ('{"thought": "x", "act', (["x"], "", [])),
    ],
)
def test_other_json_steps(reply, expected):
    assert read([reply], SchemaReader()) == read(reply, SchemaReader()) == expected


@pytest.mark.parametrize(
    "text",
    [
        *["{1: 1}", "a=b'x'", "a={1}", "a=exit()", "a=" + "-" * 19_000 + "1", "a=1)(b=2"],
        *['{"a": ', "[1]", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud83d"}'],
        *['{"a": 99999999999999999999}', '{"a":' * 60 + "1" + "}" * 60, '{"a":' * 5000],
    ],
    ids=lambda text: text[:20],
)
def test_arguments_that_cannot_be_sent_on_are_refused(text):
    with pytest.raises(ToolError, match="not a JSON object"):
        read_arguments(text, None)


@pytest.mark.parametrize(
    "text",
    [
        *["the mill (old)", '"the mill (old)"', "[the mill (old)]", "(the mill (old))"],
        *['("the mill (old)")', "(q='the mill (old)')", 'q="the mill (old)"'],
    ],
)
def test_a_sole_text_argument_loses_the_marks_around_it(text):
    assert read_arguments(text, SEARCH) == {"q": "the mill (old)"}


@pytest.mark.parametrize("text", ["(1 + 2) * (3 + 4)", '"mill" or "weir"', "x=5", "Ann's mill"])
def test_a_sole_text_argument_keeps_its_own_marks(text):
    assert read_arguments(text, SEARCH) == {"q": text}


def test_the_model_is_shown_what_an_argument_refers_to():
    trip = {"properties": {"by": {"$ref": "#/$defs/Way"}, "next": {"$ref": "#/$defs/Trip"}}}
    known = {"Trip": trip, "Way": {"enum": ["boat"]}}
    parameters = {"properties": {"trip": {"$ref": "#/$defs/Trip"}}, "$defs": known | {"Other": {}}}
    (argument,) = Tool(ToolSettings(), "plan", "", parameters, None).summary["arguments"]
    assert json.loads(argument["type"])["$defs"] == known


@given(st.data())
def test_citations_are_renumbered_however_they_are_split(data):
    text = "A [1], b[2][3], c [1-2], d [1, 3], e [9], `x[1]`, [0, 1], [2024] [2"
    renumbering = Renumbering([4, 1, 5])
    pieces = [*map(renumbering.feed, data.draw(splits(text))), renumbering.feed("", last=True)]
    assert "".join(pieces) == "A [4], b[1][5], c [4, 1], d [4, 5], e (9), `x[1]`, [0, 1], [2024] [2"
