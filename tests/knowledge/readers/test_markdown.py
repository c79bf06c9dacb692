from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.knowledge.readers.support import document, outline

MANUAL = (Path(__file__).parents[1] / "manual.md").read_text("utf-8")
MARKS = ["\n", "\n\n", "\n# ", "\n## ", "\n### ", "\n---\n", "\n```\n", "\n> ", "\n- ", " ", "a: "]


def test_sections_know_the_headings_above_them():
    manual = document("README.MD", MANUAL)
    assert manual.title == "Kiln manual"
    assert [section.headings[1:] for section in manual.sections[:5]] == [
        (),
        ("Installing",),
        ("Configuration", "Network"),
        ("Configuration", "Logging"),
        ("Retries",),
    ]
    assert "# not a heading" in manual.sections[3].text


def test_front_matter_is_text_and_no_heading():
    read = document("a.md", "---\nauthor: me\n---\nTitle\n=====\nBody")
    assert read.title == "Title"
    assert outline(read) == [((), "author: me"), (("Title",), "Body")]


@pytest.mark.parametrize(
    "front", ["---\ntitle: Kilns: a guide\n---", '+++\n# draft\ntitle = "Kilns: a guide"\n+++']
)
def test_front_matter_may_state_the_title(front):
    assert document("a.md", f"{front}\n# Start\nBody").title == "Kilns: a guide"


def test_a_picture_that_is_pasted_in_is_no_text():
    pasted = f"See ![the kiln](data:image/png;base64,{'iVBO+/' * 999}==) here."
    assert outline(document("a.md", pasted)) == [((), "See ![the kiln]() here.")]


@given(st.lists(st.sampled_from([*MARKS, "word", "\n    ", "\n===\n"]), min_size=30, max_size=99))
def test_parsing_in_stretches_changes_nothing(parts):
    text = "".join(parts) + "end"
    whole = document("a.md", text)
    for lines in (1, 3, 7):
        with patch("serve_app.knowledge.readers.markdown.LINES_AT_ONCE", lines):
            assert document("a.md", text) == whole
