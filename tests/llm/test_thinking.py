import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve_app.events import Done, Reasoning, Text, ToolCall
from serve_app.llm.thinking import ThinkSplitter
from tests.support.splitting import splits

PARTS = ["<think>", "</think>", "<", "</thi", "<thi", "nk>", " ", "\n", " " * 31, "a", "é"]
soup = st.lists(st.sampled_from(PARTS), max_size=8).map("".join)
answers = soup | st.tuples(st.sampled_from(["", "\n", " " * 32]), soup).map("<think>".join)


def split(pieces):
    splitter = ThinkSplitter()
    *events, done = [e for event in [*map(Text, pieces), Done()] for e in splitter.feed(event)]
    assert done == Done()
    assert all(event.text for event in events)
    return tuple("".join(e.text for e in events if type(e) is kind) for kind in (Reasoning, Text))


@settings(max_examples=300)
@given(answers, st.data())
def test_the_result_does_not_depend_on_where_the_text_is_split(whole, data):
    block = re.fullmatch(r"\s{0,32}<think>\s*(.*?)(?:</think>[\r\n]*(.*))?", whole, re.DOTALL)
    assert split(data.draw(splits(whole))) == (block.groups("") if block else ("", whole))


@pytest.mark.parametrize(
    ("whole", "reasoning", "text"),
    [
        ("<think>\n\n</think>\n\n  indented", "", "  indented"),
        ("<think>cut off at </th", "cut off at </th", ""),
        ("Write <think>x</think>", "", "Write <think>x</think>"),
        ("<think>a</think><think>b</think>", "a", "<think>b</think>"),
        (" <thi", "", " <thi"),
    ],
)
def test_only_a_leading_block_is_reasoning(whole, reasoning, text):
    assert split([whole]) == split(whole) == (reasoning, text)


def test_text_waits_only_while_it_could_be_a_tag():
    assert ThinkSplitter().feed(Text("H")) == [Text("H")]
    splitter = ThinkSplitter()
    assert [splitter.feed(Text(piece)) for piece in ("<t", "a")] == [[], [Text("<ta")]]
    splitter = ThinkSplitter()
    assert splitter.feed(Text("<think>1 <")) == [Reasoning("1 ")]
    assert splitter.feed(Text(" 2")) == [Reasoning("< 2")]


def test_held_text_comes_before_a_tool_call():
    splitter, call = ThinkSplitter(), ToolCall("1", "look", "{}")
    assert splitter.feed(Text("<")) + splitter.feed(call) == [Text("<"), call]
