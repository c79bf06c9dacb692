from concurrent.futures import ThreadPoolExecutor

import pytest
from fpdf import FPDF
from PIL import Image

from serve_app.knowledge.readers.reflow import paragraphs, unhyphenated
from tests.knowledge.readers.support import document, refusal

SCAN = None


def pdf(*pages, title=None, password=None):
    """A page is its lines. One that starts with `#` gets a bookmark."""
    writer = FPDF()
    writer.set_font("Helvetica")
    if title:
        writer.set_title(title)
    if password is not None:
        writer.set_encryption("owner", password)
    for lines in pages:
        writer.add_page()
        if lines is SCAN:
            writer.image(Image.new("L", (9, 9)), w=150)
        for line in lines or []:
            if line.startswith("#"):
                writer.start_section(line.lstrip("#1 "), level=line.count("#") - 1)
            writer.cell(text=line.lstrip("# "), new_x="LMARGIN", new_y="NEXT")
    return bytes(writer.output())


def test_lines_and_words_are_joined_again():
    lines = [
        "A well-known glaze needs a high tem-",
        "perature, as all of those that are well-",
        "known do, and it must then be left to",
        "cool down.",
        "A new paragraph starts on this line.",
    ]
    assert document("a.pdf", pdf(lines)).sections[0].text == (
        "A well-known glaze needs a high temperature, as all of those that are well-known do, "
        "and it must then be left to cool down.\n\nA new paragraph starts on this line."
    )


def test_sections_follow_pages_and_bookmarks():
    content = pdf(["Preface.", "# 1 Firing", "Slowly."], [], ["Still.", "## Cones", "They bend."])
    assert [(s.page, s.headings, s.text) for s in document("a.pdf", content).sections] == [
        (1, (), "Preface."),
        (1, ("1 Firing",), "Slowly."),
        (3, ("1 Firing",), "Still."),
        (3, ("1 Firing", "Cones"), "They bend."),
    ]


def test_a_running_head_is_no_section_of_its_own():
    [section] = document("a.pdf", pdf(["Manual 7", "# Firing", "Slowly."])).sections
    assert (section.headings, section.text.split()) == (("Firing",), ["Manual", "7", "Slowly."])


@pytest.mark.parametrize(("stated", "title"), [("Kiln manual", "Kiln manual"), ("draft3", "a")])
def test_the_stated_title_counts_if_the_first_page_shows_it(stated, title):
    assert document("a.pdf", pdf(["KILN MANUAL"], title=stated)).title == title


def test_scanned_pages_among_others_are_reported():
    [warning] = document("a.pdf", pdf(["Text"], SCAN, [], SCAN)).warnings
    assert "pages 2, 4;" in warning
    assert not document("a.pdf", pdf(["Text"], [])).warnings


def test_what_cannot_be_read_is_refused_with_its_cause():
    assert "scanned" in refusal("a.pdf", pdf(SCAN, SCAN))
    assert "empty" in refusal("a.pdf", pdf([]))
    assert "encrypted" in refusal("a.pdf", pdf(["Text"], password="secret"))
    assert "damaged" in refusal("a.pdf", pdf(["Text"])[:300])


def test_a_file_that_opens_without_a_password_is_read():
    assert document("a.pdf", pdf(["Text"], password="")).sections[0].text == "Text"


def test_many_threads_may_read_at_once():
    files = [pdf(*[[f"File {number}"]] * 20) for number in range(4)] * 8
    with ThreadPoolExecutor(8) as threads:
        read = list(threads.map(lambda content: document("a.pdf", content), files))
    assert read == [document("a.pdf", content) for content in files]


def test_typesetting_is_undone_in_any_script():
    page = "Anglo\ufffeSaxon ﬁre, COVID\ufffe19, WAR\ufffeRANTY"
    assert list(unhyphenated([page])) == ["Anglo-Saxon fire, COVID-19, WARRANTY"]
    assert paragraphs(["東京の天", "気は晴れ"]) == "東京の天気は晴れ"
