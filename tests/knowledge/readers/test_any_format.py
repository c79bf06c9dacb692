import subprocess
import sys

import pytest

from serve_app.knowledge.formats import ENDINGS
from tests.knowledge.readers.support import document, documents, refusal

TEXTS = {
    "a.txt": "Café Zoë\nopens at nine.\n",
    "a.md": "# Café Zoë\nIt opens at nine.\n",
    "a.html": "<h1>Café Zoë</h1>\n<pre>It opens\nat nine.</pre>\n",
    "a.csv": 'name,opens\nCafé Zoë,"at\nnine"\n',
    "a.jsonl": '{"id": 1, "text": "Café Zoë"}\n{"id": 2, "text": "opens"}\n',
    "a.ttl": '<urn:cafe> <urn:name> """Café\nZoë""" .\n',
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(name, encoding):
    saved = TEXTS[name].replace("\n", "\r\n").encode(encoding)
    assert documents(name, saved) == documents(name, TEXTS[name])


@pytest.mark.parametrize("ending", sorted(ENDINGS))
def test_every_format_refuses_what_is_empty_or_not_of_that_format(ending):
    assert "empty" in refusal(f"a{ending}", b"")
    cause = "damaged" if ending in (".pdf", ".docx") else "binary"
    assert cause in refusal(f"a{ending}", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"\xef\xbb\xbf \r\n"),
        ("a.csv", ",,\n,,\n"),
        ("a.html", "<html><script>render()</script></html>"),
        ("a.ttl", "@prefix a: <urn:a> ."),
    ],
)
def test_a_file_with_no_text_is_empty(name, content):
    assert "empty" in refusal(name, content)


def test_an_unknown_ending_is_refused_with_the_known_ones():
    assert ".docx, .htm" in refusal("a.exe", "words")


@pytest.mark.parametrize("name", ["/notes/plan.txt", r"C:\notes\plan.MD"])
def test_a_file_without_a_title_takes_its_name(name):
    assert document(name, "Some words").title == "plan"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"{'n' * 500},b\n" + "1,2\n" * 50),
        ("a.ttl", f"@prefix : <urn:{'n' * 500}> ." + ":a :b :c ." * 50),
    ],
    ids=["csv", "turtle"],
)
def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch, name, content):
    monkeypatch.setattr("serve_app.knowledge.readers.file.MOST_CHARACTERS", 10_000)
    assert "unpacks to over 10,000" in refusal(name, content)


def test_the_libraries_of_a_format_load_only_when_it_is_read():
    script = "import sys, serve_app.knowledge.readers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pypdfium2", "lxml", "pyoxigraph", "markdown_it"} & set(loaded)
