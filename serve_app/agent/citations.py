"""One numbering for the sources of all the tools of a run. Each tool counts its own from 1."""

import re

from serve_app.events import Hop, Source, Sources, Triple

_NUMBERS = r"\d{1,3}(?: ?[,–-] ?\d{1,3}){0,20}"
_CITATION_OR_CODE = re.compile(rf"`+|\[({_NUMBERS})\]")
_UNFINISHED = re.compile(r"(?:`{1,20}|\[[\d ,–-]{0,130})\Z")
_SPAN = re.compile(r"(\d+)(?: ?[–-] ?(\d+))?")


def cited_in(text: str) -> set[int]:
    """The numbers that a whole text cites. An index in code is no citation."""
    cited: set[int] = set()
    in_code = False
    for found in _CITATION_OR_CODE.finditer(text):
        if not found[1]:
            in_code ^= len(found[0]) % 2 == 1
        elif not in_code:
            for low, high in _SPAN.findall(found[1]):
                cited.update(range(int(low), int(high or low) + 1))
    return cited


class Bibliography:
    def __init__(self) -> None:
        self._sources: list[Source] = []
        self._numbers: dict[tuple[str, int | None, str], int] = {}
        self._path: dict[Hop, None] = {}
        self._triples: dict[Triple, None] = {}

    def add(self, found: Sources) -> list[int]:
        """The numbers that these sources have in the run. One found before keeps its number."""
        numbers = [self._number(source) for source in found.sources]
        new = dict(enumerate(numbers, 1))
        for hop in found.path:
            self._path[Hop(new.get(hop.origin, 0), hop.entity, new.get(hop.target, 0))] = None
        for fact in found.triples:
            self._triples[Triple(fact.s, fact.p, fact.o, new.get(fact.source, 0))] = None
        return numbers

    def _number(self, source: Source) -> int:
        key = (source.document_id, source.page, source.text)
        if key not in self._numbers:
            self._sources.append(source)
            self._numbers[key] = len(self._sources)
        return self._numbers[key]

    def events(self) -> list[Sources]:
        whole = Sources(tuple(self._sources), tuple(self._path), tuple(self._triples))
        return [whole] if self._sources else []


class Renumbering:
    """Rewrites the citations in one tool's text as it streams. Code in backticks is left alone."""

    def __init__(self, numbers: list[int]) -> None:
        self._numbers = numbers
        self._held = ""
        self._in_code = False

    def feed(self, text: str, last: bool = False) -> str:
        text = self._held + text
        unfinished = None if last else _UNFINISHED.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._held = text[end:]
        return _CITATION_OR_CODE.sub(self._rewrite, text[:end])

    def _rewrite(self, found: re.Match[str]) -> str:
        if not found[1]:
            self._in_code ^= len(found[0]) % 2 == 1
        if not found[1] or self._in_code:
            return found[0]
        spans = [(int(low), int(high or low)) for low, high in _SPAN.findall(found[1])]
        if all(1 <= low <= high <= len(self._numbers) for low, high in spans):
            cited = (number for low, high in spans for number in self._numbers[low - 1 : high])
            return f"[{', '.join(map(str, cited))}]"
        # This cites nothing that the tool found, but could pass for another tool's source.
        return found[0] if any(low == 0 for low, _ in spans) else f"({found[1]})"
