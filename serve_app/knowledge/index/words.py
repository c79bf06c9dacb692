"""Finds the words of many texts at once, in arrays, so that the interpreter stays free."""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from py_rust_stemmers import SnowballStemmer  # type: ignore[import-untyped]

from serve_app.knowledge.index.arrays import Ints, Keys, Mask, among, changes


class Gap:
    """What stands before a word, from the weakest break to the strongest."""

    SPACE = 0
    JOINER = 1
    PUNCTUATION = 2
    FULL_STOP = 3
    SENTENCE = 4
    LINE = 5


# A character is a `Gap` or one of these. Each letter of a script without spaces is a word.
_LETTER, _UNSPACED, _UNSEEN = 6, 7, 8
_GAPS = {
    **dict.fromkeys("-\u2010\u2011\u2013'\u2019&·・", Gap.JOINER),
    ".": Gap.FULL_STOP,
    **dict.fromkeys("!?。؟।።", Gap.SENTENCE),
    "\n": Gap.LINE,
}
_UNSPACED_SCRIPTS = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "JAVANESE", "BALINESE"),
)
# Accents, the vowel points of Hebrew and Arabic, and soft hyphens: writers leave them out.
_OPTIONAL = [0xAD, *range(0x300, 0x370), *range(0x591, 0x5C8), 0x640, *range(0x64B, 0x660), 0x670]
_FOLDED = dict.fromkeys(_OPTIONAL) | str.maketrans("\u0131łøđ", "ilod")
_STOP_WORDS = """
    a about after all also an and any are as at be been before being between both but by can could
    did do does during each for from had has have he her hers him his how however i if in into is
    it its my no nor not of on or other our s she should since so some such t than that the their
    them then there these they this those through to under until was we were what when where which
    while who whom whose why will with would you your
"""
_LINKING_WORDS = "of the de del della der di du da do la le van von al el bin ibn y upon"
_STOP, _LINKING = frozenset(_STOP_WORDS.split()), frozenset(_LINKING_WORDS.split())
_ABBREVIATION_LETTERS = 2
_NARROWEST_WRAP, _WIDEST_WRAP = 50, 130
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_stemmer = SnowballStemmer("english")
_kinds = np.full(sys.maxunicode + 1, _UNSEEN, np.uint8)
_TRAITS = np.dtype(
    [("key", "i8"), ("capital", "?"), ("stop", "?"), ("linking", "?"), ("number", "?")]
)


@dataclass(frozen=True)
class Words:
    """One entry in each array for each word. Words that differ only in form have one key."""

    text: str
    row: Ints
    start: Ints
    end: Ints
    gap: Ints
    key: Keys
    capital: Mask
    stop: Mask
    linking: Mask
    number: Mask
    unspaced: Mask

    def __len__(self) -> int:
        return len(self.key)

    def quote(self, first: int, count: int) -> str:
        return self.text[self.start[first] : self.end[first + count - 1]]

    def phrase_keys(self, first: Ints, count: Ints) -> Keys:
        """A key for each run of words. That of a single word is the word's own."""
        keys = self.key[first]
        longer = np.arange(len(first))
        for offset in range(1, count.max(initial=0)):
            longer = longer[count[longer] > offset]
            keys[longer] = followed_by(keys[longer], self.key[first[longer] + offset])
        return keys

    def terms(self, chosen: Mask | bool = True) -> tuple[Keys, Ints]:
        """The keywords and their rows: words, and pairs of letters where there are no spaces."""
        unspaced, kept = self.unspaced & chosen, ~self.stop & chosen
        if not unspaced.any():
            return self.key[kept], self.row[kept]
        pairs = np.flatnonzero(unspaced[:-1] & unspaced[1:] & (self.end[:-1] == self.start[1:]))
        keys = [self.key[kept], self.phrase_keys(pairs, np.full(len(pairs), 2))]
        return np.concatenate(keys), np.concatenate([self.row[kept], self.row[pairs]])


def followed_by(phrases: Keys, words: Keys) -> Keys:
    """The keys of these phrases with one more word."""
    return phrases * _MIXER + words


def words_of(texts: Sequence[str]) -> Words:
    texts = [unicodedata.normalize("NFKC", each) for each in texts]
    text = "\n".join(["", *texts, ""])
    kinds = _kinds_of(np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32))
    ends = np.cumsum([len(each) + 1 for each in texts], dtype=int)
    kinds[_wraps(kinds, ends)] = Gap.SPACE
    cuts = np.flatnonzero(changes(np.maximum(kinds, Gap.LINE)) | (kinds == _UNSPACED))
    pieces = np.flatnonzero(kinds[cuts] >= _LETTER)
    start, end = cuts[pieces], cuts[pieces + 1]
    spellings = _pieces(text, cuts).take(pieces).dictionary_encode()
    known = np.array([_traits(word) for word in spellings.dictionary.to_pylist()], _TRAITS)
    traits = known[spellings.indices.to_numpy()]

    gap = np.maximum.reduceat(kinds, cuts)[pieces - 1]
    gap[gap >= _LETTER] = Gap.SPACE
    abbreviation = traits["capital"] & (end - start <= _ABBREVIATION_LETTERS)
    gap[1:][(gap[1:] == Gap.FULL_STOP) & abbreviation[:-1]] = Gap.JOINER
    row = ends.searchsorted(start)
    return Words(
        text,
        row,
        start,
        end,
        gap,
        key=traits["key"].astype(np.uint64),
        capital=traits["capital"],
        stop=traits["stop"],
        linking=traits["linking"],
        number=traits["number"],
        unspaced=kinds[start] == _UNSPACED,
    )


def _wraps(kinds: Ints, ends: Ints) -> Ints:
    """The line breaks that only wrap a paragraph. A text's first line may be its heading."""
    breaks = np.flatnonzero(kinds == Gap.LINE)
    inner = (breaks > 0) & ~among(breaks, ends)
    widths = breaks[1:] - breaks[:-1]
    full = (widths >= _NARROWEST_WRAP) & (widths <= _WIDEST_WRAP)
    return breaks[1:][full & inner[:-1] & inner[1:]]


def _pieces(text: str, cuts: Ints) -> pa.Array:
    utf8 = text.encode("utf-8", "replace")
    characters = np.flatnonzero(np.frombuffer(utf8, np.uint8) & 0xC0 != 0x80)
    offsets = pa.py_buffer(characters[cuts].astype(np.int64))
    return pa.LargeStringArray.from_buffers(len(cuts) - 1, offsets, pa.py_buffer(utf8))


def _kinds_of(code_points: Ints) -> Ints:
    for point in set(code_points[_kinds[code_points] == _UNSEEN].tolist()):
        _kinds[point] = _kind(chr(point))
    return _kinds[code_points]


def _kind(character: str) -> int:
    if unicodedata.category(character)[0] in "LMN" or character == "\xad":
        return (
            _UNSPACED if unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS) else _LETTER
        )
    return _GAPS.get(character, Gap.SPACE if character.isspace() else Gap.PUNCTUATION)


@lru_cache(2**17)
def _traits(word: str) -> tuple[int, bool, bool, bool, bool]:
    folded = unicodedata.normalize("NFKD", word.casefold()).translate(_FOLDED)
    acronym = len(word) > 1 and word.isupper()
    # Python's hash differs between processes, which is no matter since no key is stored.
    key = hash(_stemmer.stem_word(folded))
    return key, word[0].istitle(), folded in _STOP and not acronym, word in _LINKING, word.isdigit()
