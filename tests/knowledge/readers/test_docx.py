import io
import zipfile
from contextlib import suppress

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from serve_app.errors import HeadwaterError
from tests.knowledge.readers.support import document, outline, paragraphs, refusal

W = nsdecls("w")


def saved(word):
    content = io.BytesIO()
    word.save(content)
    return content.getvalue()


def smallest_file():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        link = f'<Relationship Type="{RELATIONSHIP_TYPE.OFFICE_DOCUMENT}" Target="/main.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        body = "<w:body><w:p><w:r><w:t>Fire it.</w:t></w:r></w:p></w:body>"
        archive.writestr("main.xml", f"<w:document {W}>{body}</w:document>")
    return content.getvalue()


def test_styles_and_the_usual_file_names_are_not_needed():
    assert paragraphs("a.docx", smallest_file()) == ["Fire it."]


def test_headings_lists_and_tables():
    word = docx.Document()
    word.add_heading("Kiln manual", 0)
    word.add_heading("Firing", 1)
    word.add_paragraph("Heat <it> & wait.")
    word.add_paragraph("Shut the door", "List Bullet")
    word.add_heading("Cones", 2)
    table = word.add_table(2, 3)
    for at, text in enumerate(["Clay", "Cone", "Hours", "Red", "", "8"]):
        table.cell(*divmod(at, 3)).text = text
    read = document("a.docx", saved(word))
    assert read.title == "Kiln manual"
    assert outline(read) == [
        (("Kiln manual", "Firing"), "Heat <it> & wait.\n\nShut the door"),
        (("Kiln manual", "Firing", "Cones"), "Clay | Cone | Hours\n\nClay: Red; Hours: 8"),
    ]


def test_a_footnote_stands_where_it_is_marked():
    word = docx.Document()
    notes = f"""<w:footnotes {W}><w:footnote w:id="2">
        <w:p><w:r><w:t>Or ten.</w:t></w:r></w:p></w:footnote></w:footnotes>"""
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, notes.encode())
    word.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    mark = parse_xml(f'<w:r {W}><w:footnoteReference w:id="2"/></w:r>')
    word.add_paragraph("Wait nine hours.")._p.append(mark)
    word.add_paragraph("Then open it.")
    assert paragraphs("a.docx", saved(word)) == ["Wait nine hours. [Or ten.]", "Then open it."]


def test_tracked_changes_read_as_accepted():
    word = docx.Document()
    line = word.add_paragraph("Cone ")._p
    line.append(parse_xml(f"<w:del {W}><w:r><w:delText>4</w:delText></w:r></w:del>"))
    line.append(parse_xml(f"<w:ins {W}><w:r><w:t>6</w:t></w:r></w:ins>"))
    assert paragraphs("a.docx", saved(word)) == ["Cone 6"]


def test_a_text_box_is_read_once():
    word = docx.Document()
    box = "<w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent>"
    choice = f"""<w:r {W}><AlternateContent xmlns="urn:compatibility">
        <Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></w:r>"""
    word.add_paragraph("Beside")._p.append(parse_xml(choice))
    assert paragraphs("a.docx", saved(word)) == ["Beside\nBoxed"]


def test_a_style_that_is_based_on_a_heading_is_one():
    word = docx.Document()
    word.styles.add_style("Chapter", WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Heading 2"]
    word.add_paragraph("Firing", "Chapter")
    word.add_paragraph("Up to 10").add_run("3").font.superscript = True
    assert outline(document("a.docx", saved(word))) == [(("Firing",), "Up to 10^3")]


@given(st.data())
def test_a_damaged_byte_changes_nothing_or_is_refused(data):
    content = bytearray(smallest_file())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    with suppress(HeadwaterError):
        assert paragraphs("a.docx", bytes(content)) == ["Fire it."]


def test_what_cannot_be_read_is_refused_with_its_cause():
    word, picture = docx.Document(), io.BytesIO()
    assert "empty" in refusal("a.docx", saved(word))
    assert "damaged" in refusal("a.docx", saved(word)[:-99])
    assert "encrypted" in refusal("a.docx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(999))
    Image.new("L", (9, 9)).save(picture, "PNG")
    word.add_picture(picture)
    assert "scanned" in refusal("a.docx", saved(word))


def test_a_file_that_unpacks_to_too_much_is_refused():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("_rels/.rels", bytes(50_000_001))
    assert "unpacks to over 50 MB" in refusal("a.docx", content.getvalue())
