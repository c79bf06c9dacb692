import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.knowledge.documents import Document, Section
from tests.knowledge.readers.support import documents, refusal


def test_each_line_is_a_document_with_its_own_id_and_title():
    content = """{"id": "a", "title": "Kilns", "text": "Hot", "url": 1}

        {"id": 0, "text": "No title"}
        {"id": 12345678901234567890123, "title": null, "text": "Null"}
        {"id": "d", "title": 1984, "text": ""}"""
    assert [(d.id, d.title, d.sections[0].text) for d in documents("a.jsonl", content)] == [
        ("a", "Kilns", "Hot"),
        ("0", "", "No title"),
        ("12345678901234567890123", "", "Null"),
        ("d", "1984", ""),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "1", "text": "b"}', "repeats the id '1' of line 1"),
        ('{"id": 2, "text": "b"', "truncated"),
        ('{"text": "b"}', "`id`"),
        ('{"id": true, "text": "b"}', "$.id"),
        ('{"id": "", "text": "b"}', "$.id"),
        ('{"id": 2, "body": "b"}', "`text`"),
        ('{"id": 2, "text": " "}', "neither a title nor text"),
        ("[]", "Expected `object`"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(line, cause):
    message = refusal("a.jsonl", f'{{"id": 1, "text": "a"}}\n\n{line}\n')
    assert "line 3 " in message
    assert cause in message


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\u2028\x85\r\n")), st.booleans())
def test_any_text_comes_back(text, escaped):
    line = json.dumps({"id": "a", "title": "T", "text": text}, ensure_ascii=escaped)
    assert documents("a.jsonl", line) == [Document("a", "T", (Section(text),))]
