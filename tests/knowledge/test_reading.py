"""What an upload may cost, and what becomes of one that costs more."""

import asyncio
import io
import resource
import zipfile
import zlib

import pytest

from serve_app.errors import HeadwaterError
from serve_app.knowledge import reading
from serve_app.requests import IngestRequest


def upload(name, content):
    return IngestRequest(document_id=name, filename=name, content=content)


def pdf_of(piece, times):
    """One page, whose content repeats `piece`."""
    packer = zlib.compressobj(1)
    stream = b"".join(packer.compress(piece) for _ in range(times)) + packer.flush()
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R%s>>" % font,
        b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj%s endobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>"


def docx_of(body):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        link = '<Relationship Type="/officeDocument" Target="main.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{link}</Relationships>")
        archive.writestr("main.xml", f"<document><body>{body}</body></document>")
    return content.getvalue()


WORD = b"BT /F 9 Tf (word) Tj ET\n"
PREFIX = f"@prefix : <urn:{'n' * 50_000}> ."
BOMBS = {
    "objects.pdf": (lambda: pdf_of(WORD * 10**5, 50), "MiB of memory"),
    "spaces.pdf": (lambda: pdf_of(b" " * 10**7, 90), "MiB of memory"),
    "long.docx": (lambda: docx_of(" " * 51_000_000), "unpacks to over 50 MB"),
    "elements.docx": (lambda: docx_of("<p/>" * 12_000_000), "MiB of memory"),
    "header.csv": (lambda: f"{'n' * 40_000},b\n" + "1,2\n" * 9000, "20,000,000 characters"),
    "header.html": (
        lambda: f"<table><tr><th>{'n' * 40_000}" + "<tr><td>1" * 3000,
        "20,000,000 characters",
    ),
    "headings.html": (lambda: "<h2>a</h2>" * 251_000, "250,000 sections"),
    "prefix.ttl": (lambda: PREFIX + ":a :b :c ." * 3000, "20,000,000 characters"),
}


@pytest.mark.integration
@pytest.mark.parametrize("name", BOMBS)
async def test_a_file_that_unpacks_to_too_much_is_refused_outside_the_server(name, monkeypatch):
    monkeypatch.setattr(reading, "MEMORY_BYTES", 300 * 2**20)
    make, limit = BOMBS[name]
    request = upload(name, make())
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(HeadwaterError, match=f"cannot read '{name}': .*{limit}") as caught:
        await reading.read_confined(request)
    assert caught.value.code == "too-large"
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50 * 1024
    [document] = await reading.read_confined(upload("a.pdf", pdf_of(WORD, 1)))
    assert document.sections[0].text == "word"


@pytest.mark.integration
async def test_a_file_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "SECONDS", 0.05)
    with pytest.raises(HeadwaterError, match=r"over 0\.05 seconds of CPU"):
        await reading.read_confined(upload("a.html", "<p>a" * 200_000))


async def test_large_documents_take_turns_and_small_ones_pass(monkeypatch):
    monkeypatch.setattr(reading, "CHARACTERS_AT_ONCE", 2000)
    monkeypatch.setattr(reading, "_LITTLE_TEXT", 1000)
    room, waits = reading.Room(), asyncio.Event()

    async def text_of(content):
        documents = await reading.read_confined(request := upload("a.txt", content))
        async with room.holding(documents, request, lambda _: waits.set()):
            return documents[0].sections[0].text

    async with room.taking(5000):
        large = asyncio.create_task(text_of("x" * 1200))
        await waits.wait()
        assert await text_of("small") == "small"
        assert not large.done()
    assert await large == "x" * 1200


async def test_a_document_of_too_many_passages_is_refused(ingest, monkeypatch):
    monkeypatch.setattr("serve_app.knowledge.ingesting.MOST_PASSAGES", 2)
    with pytest.raises(HeadwaterError, match="over 2 passages"):
        await ingest("a.txt", "Some words. " * 500)


async def test_a_record_that_replaces_one_of_another_file_says_so(ingest, stored):
    assert (await ingest("a.jsonl", '{"id": 1, "text": "First"}'))["status"] == "added"
    assert (await ingest("b.jsonl", '{"id": 1, "text": "Second"}'))["status"] == "replaced"
    assert await stored("text") == [{"text": "Second"}]
