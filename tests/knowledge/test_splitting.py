import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.knowledge.documents import Document, Section
from serve_app.knowledge.splitting import LONGEST_PASSAGE, split
from tests.knowledge.readers.support import document
from tests.knowledge.readers.test_markdown import MARKS

TAGS = "p h1 h2 li ul div table tr td th caption pre b span blockquote body html".split()  # noqa: SIM905
MARKUP = {
    "a.txt": MARKS,
    "a.md": MARKS,
    "a.html": ["<br>", *(f"<{slash}{tag}>" for tag in TAGS for slash in ("", "/"))],
    "a.csv": [",", ",", ";", "\t", "\n", "\n\n", " "],
}
SENTENCE = "The kiln stood at the edge of the town. "


def passages(text, window, title=""):
    return list(split(Document("id", title, (Section(text),)), lambda t: len(t) <= window))


@pytest.mark.parametrize("name", MARKUP)
@given(st.data(), st.integers(20, 200))
def test_every_word_of_a_file_is_in_a_passage_that_fits(name, data, window):
    marks = data.draw(st.lists(st.sampled_from(MARKUP[name]), min_size=9, max_size=80))
    words = [f"w{number}w" for number in range(len(marks))]
    content = "".join(f"{mark} {word} " for mark, word in zip(marks, words, strict=True))
    texts = [p.text for p in split(document(name, content), lambda t: len(t) <= window)]
    assert all(0 < len(text) <= window for text in texts)
    assert [word for word in words if word not in "\n".join(texts)] == []


@given(st.text(min_size=1), st.sampled_from([1, 30, 3000]))
def test_splitting_keeps_every_character_in_order(text, times):
    text = (text * times)[:70_000]
    assert "".join("".join(p.body for p in passages(text, 500)).split()) == "".join(text.split())


def test_a_paragraph_that_fits_stays_whole():
    long = (SENTENCE * 29).strip()
    assert [p.text for p in passages(long, 1200, "Kilns")] == [f"Kilns\n{long}"]
    assert [p.body for p in passages("\n\n".join([long] * 3), 1200)] == [long] * 3


def test_a_paragraph_that_is_too_long_is_cut_evenly_between_sentences():
    bodies = [p.body for p in passages(SENTENCE * 42, 1200)]
    assert all(body.endswith("town.") and len(body) > 200 for body in bodies)


def test_passages_stay_short_however_much_the_model_reads():
    assert max(len(p.body) for p in passages(SENTENCE * 999, 10**6)) <= LONGEST_PASSAGE


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 300)), min_size=1, max_size=60),
    st.integers(100, 900),
)
def test_each_statement_is_on_the_one_passage_that_says_it(statements, window):
    content = "".join(
        f'<s{subject}> <p> "v{at}v{" more" * length}" .'
        for at, (subject, length) in enumerate(statements)
    )
    read = document("a.ttl", content)
    found = list(split(read, lambda text: len(text) <= window))
    assert [t for p in found for t in p.triples] == [t for s in read.sections for t in s.triples]
    for passage in found:
        assert len(passage.text) <= window
        said = [line.split()[2].rstrip(".") for line in passage.body.split("\n") if " p " in line]
        assert said == [triple.o.label.split()[0] for triple in passage.triples]


@pytest.mark.parametrize("text", ["東京の天気。", "1,2;3.4 ", "f(x[i])->y; ", "plain words "])
async def test_the_model_reads_each_passage_to_its_end(embedder, text):
    assert not embedder.fits(text * 300)
    found = list(split(document("a.md", f"# {text * 15}\n{text * 300}"), embedder.fits))
    assert len(found) > 1
    assert all(embedder.fits(passage.text) for passage in found)
