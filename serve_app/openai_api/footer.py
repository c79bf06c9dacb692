"""The list of sources that ends an answer, since a chat application shows nothing but text."""

import re
from collections.abc import Sequence

from serve_app.agent.citations import cited_in
from serve_app.events import Source

_HEADING = "\n\n**Sources**\n"
_LINE = re.compile(r"- \[\d+(?:, \d+)*\] .*")
_MARKUP = re.compile(r"[\\`*\[\]<&~$]|(?<![^\W_])_|_(?![^\W_])")
_MOST_CHARACTERS = 120


def footer(sources: Sequence[Source], answer: str) -> str:
    """The passages that the answer cites or, if it cites none, all that the model was given."""
    cited = cited_in(answer)
    numbered = list(enumerate(sources, 1))
    numbers: dict[str, list[str]] = {}
    for number, source in [each for each in numbered if each[0] in cited] or numbered:
        numbers.setdefault(_label(source), []).append(str(number))
    lines = "".join(f"\n- [{', '.join(same)}] {label}" for label, same in numbers.items())
    return lines and _HEADING + lines


def without_footer(answer: str) -> str:
    """A model that saw the list in an earlier turn would write one of its own."""
    text, heading, lines = ("\n\n" + answer).rpartition(_HEADING)
    if heading and all(map(_LINE.fullmatch, lines.strip().split("\n"))):
        return text[2:]
    return answer


def _label(source: Source) -> str:
    names = dict.fromkeys(filter(None, map(_as_text, (source.title, source.document_id))))
    return ", ".join([*names, *([f"page {source.page}"] if source.page else [])]) or "untitled"


def _as_text(name: str) -> str:
    """One line, of which Markdown makes no image, tag or disguised link."""
    name = " ".join(name.split())
    if len(name) > _MOST_CHARACTERS:
        name = name[: _MOST_CHARACTERS - 1] + "…"
    return _MARKUP.sub(r"\\\g<0>", name)
