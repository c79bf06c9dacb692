"""Finds names in text by their capitals, with no model."""

from typing import NamedTuple

import numpy as np

from serve_app.knowledge.index.arrays import Floats, Ints, Mask, changes, ranges
from serve_app.knowledge.index.postings import Entries
from serve_app.knowledge.index.words import Gap, Words, followed_by

LONGEST_NAME = 10
# How surely a passage means an entity that it does not name outright.
WEAK = 0.5
_SHORT_FORM = 0.75
_LONGEST_PART = 4
# A name opens a passage if no more words than this come before it.
_LEAD_IN = 3


class Phrases(NamedTuple):
    """Runs of words, each with how surely it stands for an entity."""

    first: Ints
    length: Ints
    weight: Floats

    def where(self, kept: Mask) -> "Phrases":
        return Phrases(self.first[kept], self.length[kept], self.weight[kept])

    def entries(self, words: Words) -> Entries:
        first, length, weight = self.where(self.length <= LONGEST_NAME)
        return Entries(words.phrase_keys(first, length), words.row[first], weight)

    def short_forms(self, words: Words) -> Entries:
        """Mary Ann Evans also goes by Mary Evans and Ann Evans."""
        first, length, weight = self.where(np.isin(self.length, (3, 4)))
        last = first + length - 1
        kept = ~words.linking[first + 1] & ~words.linking[last - 1]
        first, last, weight = first[kept], last[kept], weight[kept]
        keys = [followed_by(words.key[given], words.key[last]) for given in (first, last - 1)]
        return Entries.joined(
            [Entries(each, words.row[first], weight * _SHORT_FORM) for each in keys]
        )


def names(words: Words) -> Phrases:
    """Runs of capitalised words, such as "Bank of England" and "Apollo 11"."""
    joined = words.gap <= Gap.JOINER
    opens_sentence = words.gap >= Gap.FULL_STOP
    capital = words.capital & ~(words.stop & opens_sentence)
    member = capital | (words.number & joined & np.roll(capital, 1))
    places = np.flatnonzero(member)
    breaks = np.cumsum(~joined | ~(member | words.linking))[places]
    starts = changes(breaks)
    first, last = places[starts], places[np.roll(starts, -1)]
    length = last - first + 1
    kept = (length > 1) | ~words.stop[first]
    # Any word has a capital at the start of a sentence.
    weight = np.where((length == 1) & opens_sentence[first], WEAK, 1.0)
    return Phrases(first, length, weight).where(kept)


def labels(words: Words) -> Phrases:
    """Each text as one name, whatever its case or script, without stop words at its ends."""
    meaningful = np.flatnonzero(~words.stop)
    starts = changes(words.row[meaningful])
    first, last = meaningful[starts], meaningful[np.roll(starts, -1)]
    return Phrases(first, last - first + 1, np.ones(len(first)))


def phrases(words: Words) -> Phrases:
    """Every run of words that may be an entity. Any texts after the first are labels."""
    whole, labelled = names(words), labels(words)
    first, length = _runs(words, np.arange(len(words)), np.cumsum(words.gap >= Gap.SENTENCE))
    name_length = np.zeros(len(words), int)
    name_length[whole.first] = whole.length
    given = words.row[labelled.first] > 0
    name_length[labelled.first[given]] = labelled.length[given]
    return Phrases(first, length, np.where(name_length[first] == length, 1.0, WEAK))


def mentions(words: Words) -> Entries:
    """The names in each text, and more weakly their parts."""
    whole = names(words)
    places, name = ranges(whole.first, whole.length)
    first, length = _runs(words, places, name, _LONGEST_PART)
    parts = Phrases(first, length, np.full(len(first), WEAK))
    return Entries.joined([whole.entries(words), whole.short_forms(words), parts.entries(words)])


def openings(words: Words, has_heading: Mask) -> Entries:
    """The name with which each text opens, below its heading: most often its subject."""
    whole = names(words)
    heading_end = np.zeros(len(has_heading), int)
    lines = np.cumsum(words.gap == Gap.LINE)
    firsts = np.flatnonzero(changes(words.row))
    rows = words.row[firsts]
    heading_end[rows] = lines.searchsorted(lines[firsts] + has_heading[rows])
    into_body = whole.first - heading_end[words.row[whole.first]]
    early = np.flatnonzero((into_body >= 0) & (into_body <= _LEAD_IN))
    chosen = early[changes(words.row[whole.first[early]])]
    opening = Phrases(whole.first[chosen], whole.length[chosen], np.ones(len(chosen)))
    return Entries.joined([opening.entries(words), opening.short_forms(words)])


def _runs(
    words: Words, places: Ints, group: Ints, longest: int = LONGEST_NAME
) -> tuple[Ints, Ints]:
    """The runs of these words that stay in one group, and have no stop word at either end."""
    room = group.searchsorted(group, "right") - np.arange(len(group))
    length, which = ranges(np.ones(len(places), int), np.minimum(room, longest))
    first = places[which]
    kept = ~words.stop[first] & ~words.stop[first + length - 1]
    return first[kept], length[kept]
