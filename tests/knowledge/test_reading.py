from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.errors import HeadwaterError
from serve_app.knowledge.documents import Document, Section
from serve_app.knowledge.formats import FORMATS
from serve_app.knowledge.markdown import outline
from serve_app.knowledge.readers import READERS, read
from serve_app.knowledge.splitting import split
from serve_app.requests import IngestRequest

MANUAL = Path(__file__).with_name("manual.md").read_text("utf-8")


def document(name, content):
    [only] = read(IngestRequest(document_id="id", filename=name, content=content))
    return only


def test_every_format_has_a_reader():
    assert set(FORMATS.values()) == set(READERS)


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


def test_front_matter_is_no_heading():
    title, sections = outline("---\nauthor: me\n---\nTitle\n=====\nBody")
    assert title == "Title"
    assert sections == [Section("---\nauthor: me\n---"), Section("Body", ("Title",))]


@pytest.mark.parametrize("name", ["/notes/plan.txt", r"C:\notes\plan.md"])
def test_a_file_without_a_title_takes_its_name(name):
    assert document(name, "Some words").title == "plan"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    saved = MANUAL.replace("\n", "\r\n").encode(encoding)
    assert document("a.md", saved) == document("a.md", MANUAL)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.md", b"", "empty"),
        ("a.txt", b"\xef\xbb\xbf \r\n", "empty"),
        ("a.txt", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "binary"),
        ("a.exe", b"words", r"unknown format.*\.md"),
    ],
)
def test_an_unreadable_file_is_named_with_its_cause(name, content, cause):
    with pytest.raises(HeadwaterError, match=f"{name}.*{cause}"):
        document(name, content)


MARKS = ["\n", "\n\n", "\n# ", "\n## ", "\n### ", "\n---\n", "\n```\n", "\n> ", "\n- ", " ", "a: "]


@given(st.lists(st.sampled_from(MARKS), max_size=80), st.integers(20, 200))
def test_every_word_of_any_markdown_is_in_a_passage_that_fits(marks, window):
    words = [f"w{number}w" for number in range(len(marks))]
    title, sections = outline("".join(f"{m} {w} " for m, w in zip(marks, words, strict=True)))
    passages = list(split(Document("id", title, tuple(sections)), lambda t: len(t) <= window))
    assert all(0 < len(passage.text) <= window for passage in passages)
    assert set(words) <= {word for passage in passages for word in passage.text.split()}


@given(st.lists(st.sampled_from([*MARKS, "word", "\n    ", "\n===\n"]), min_size=30, max_size=99))
def test_parsing_in_stretches_changes_nothing(parts):
    whole = outline("".join(parts))
    for lines in (1, 3, 7):
        with patch("serve_app.knowledge.markdown.LINES_AT_ONCE", lines):
            assert outline("".join(parts)) == whole


@given(st.text(min_size=1), st.sampled_from([1, 30, 3000]))
def test_splitting_keeps_every_character_in_order(text, times):
    text = (text * times)[:70_000]
    passages = split(Document("id", "", (Section(text),)), lambda t: len(t.encode()) <= 900)
    assert "".join("".join(p.body for p in passages).split()) == "".join(text.split())


@pytest.mark.parametrize("text", ["東京の天気。", "1,2;3.4 ", "f(x[i])->y; ", "plain words "])
async def test_the_model_reads_each_passage_to_its_end(embedder, text):
    assert not embedder.fits(text * 300)
    passages = list(split(document("a.md", f"# {text * 15}\n{text * 300}"), embedder.fits))
    assert len(passages) > 1
    assert all(embedder.fits(passage.text) for passage in passages)
