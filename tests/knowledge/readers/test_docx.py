import io
import zipfile

import docx
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from tests.knowledge.readers.support import document, outline, paragraphs, refusal

W = nsdecls("w")


def saved(word):
    content = io.BytesIO()
    word.save(content)
    return content.getvalue()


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
        archive.writestr("word/document.xml", bytes(50_000_001))
    assert "unpacks to over 50 MB" in refusal("a.docx", content.getvalue())
