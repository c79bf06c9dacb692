"""Undoes typesetting: joins the words and the lines that a page's width broke."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# What PDFium puts for a hyphen at the end of a line.
_BROKEN_WORD = re.compile(r"\b(\w*)[\x02\ufffe]\s*(?=(\w*))")
_COMPOUND = re.compile(r"\b(\w+)-(?=(\w+))")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_LIST_ITEM = re.compile(r"[•◦▪●*–-] |\d{1,3}[.)] ")
SENTENCE_ENDS = tuple(".!?:。！？")


def unhyphenated(pages: list[str]) -> Iterator[str]:
    """A hyphen stays before a capital or digit, or if the file has that compound elsewhere."""
    compounds = {pair for page in pages for pair in _COMPOUND.findall(page.lower())}

    def mended(broken: re.Match[str]) -> str:
        head, tail = broken.groups()
        one_word = tail.islower() or (head + tail).isupper()
        keep = not (one_word and tail[:1].isalpha()) or (head.lower(), tail.lower()) in compounds
        return f"{head}-" if keep else head

    for page in pages:
        yield _BROKEN_WORD.sub(mended, page.translate(_LIGATURES)).replace("\xad", "")


def paragraphs(lines: list[str]) -> str:
    """A line that stops short of the others ends its paragraph."""
    lines = [line.strip() for line in lines if line.strip()]
    if not lines:
        return ""
    # Not the longest, since a mended word makes one line of two.
    full = sorted(map(len, lines))[len(lines) * 2 // 3]
    gaps = (_gap(line, below, full) for line, below in pairwise(lines))
    return lines[0] + "".join(gap + line for gap, line in zip(gaps, lines[1:], strict=True))


def _gap(line: str, below: str, full: int) -> str:
    if _LIST_ITEM.match(below):
        return "\n"
    if line.endswith(SENTENCE_ENDS):
        if len(line) < 0.9 * full:
            return "\n\n"
    elif len(line) < 0.7 * full and not below[0].islower():
        return "\n"
    unspaced = all(unicodedata.east_asian_width(c) in "WF" for c in (line[-1], below[0]))
    return "" if unspaced and not "가" <= line[-1] <= "힣" else " "
