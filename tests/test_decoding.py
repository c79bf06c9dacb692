import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.decoding import decode
from serve_app.errors import HeadwaterError

WESTERN = ["", "é", "café", "Price: 5 €", "Søren Ærø", "naïve – “quoted”", "São João", "~{ ab ~}"]
WESTERN += ["It’s 20 °C", "½ cup, 5 µm, © 2020", "The naïve way costs £5", "¿Qué pasó?", "voilà"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_are_not_misread(encoding):
    assert [decode(text.encode(encoding)) for text in WESTERN] == WESTERN


@given(
    st.text(st.characters(exclude_categories=["C"])),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_comes_back_as_it_was(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(encoding):
    text = "plain words\n" * 100_000 + "café"
    assert decode(text.encode(encoding)) == text


def test_line_endings_become_one():
    assert decode(b"a\r\nb\rc\n") == "a\nb\nc\n"


@pytest.mark.parametrize(
    "content",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        gzip.compress(b"text", mtime=0),
        "abc".encode("utf-16")[:-1],
    ],
)
def test_what_is_not_text_is_refused(content):
    with pytest.raises(HeadwaterError, match=r"binary|damaged") as caught:
        decode(content)
    assert caught.value.code == "invalid-request"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Zażółć gęślą jaźń", "cp1250"), ("Привет, мир", "cp1251"), ("日本語のテキスト", "cp932")],
)
def test_other_code_pages_are_recognised(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_mixed_encodings_are_refused():
    with pytest.raises(HeadwaterError, match="mixed encoding"):
        decode("Grüße café ".encode() * 50 + "é x".encode("cp1252"))
