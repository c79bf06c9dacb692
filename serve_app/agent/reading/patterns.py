"""Where each part of a ReAct reply can end. A pattern's named group says what ends it."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache


class Part(Enum):
    START = auto()
    THINK_BLOCK = auto()
    THOUGHT = auto()
    CALL = auto()
    UNMARKED = auto()
    UNMARKED_CODE = auto()
    ANSWER = auto()
    FENCED_ANSWER = auto()


@lru_cache(maxsize=256)
def endings(tools: frozenset[str], partial: bool) -> dict[Part, re.Pattern[str]]:
    """A partial pattern also matches any beginning of a marker at the end of the text.

    Every repetition is bounded, so that little is ever held back or searched twice.
    """

    def one(character: str) -> str:
        return rf"(?:{character}|\Z)" if partial else character

    def word(text: str) -> str:
        return "".join(one(re.escape(character)) for character in text)

    def any_of(patterns: Iterable[str]) -> str:
        return f"(?:{'|'.join(patterns) or '(?!)'})"

    def marker(**kinds: str) -> str:
        """Such as `Thought:`, `**Thought 2:**` or `## thought:`."""
        names = any_of(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())
        colon, line_end = one("[:\uff1a]"), one(r"[\r\n]")  # Chinese has a wide colon
        heading = rf"(?(answer)[*_]{{0,3}}{line_end}|(?!))"
        closed = rf"[ \d]{{0,3}}(?:[*_]{{1,3}}{colon}|{colon}(?(bold)[*_]{{0,3}})|{heading})"
        return rf"[ \t#]{{0,12}}(?P<bold>[*_]{{1,3}})?{names}{closed}"

    def tag(opening: str) -> str:
        return f"{word(opening + 'think')}(?:{word('ing')})?{one('>')}"

    space, fence, line_start = r"\s{0,32}", word("```"), r"(?<=\n)"
    new_line = one(r"[\r\n]") + space
    new_sentence = r"(?<=[.!?:] )|(?<=[\u3002\uff01\uff1f])"
    steps = {"thought": word("thought"), "action": word("action"), "answer": word("final answer")}
    step = marker(**steps)
    step_or_observation = marker(**steps, observation=word("observation"))
    # Prose has lines such as "Action: call Ann", so there it counts only before a tool's name.
    tool = any_of(map(word, sorted(tools, key=len, reverse=True)))
    real_call = rf"(?(action)[ *_`\"']{{0,8}}(?P<tool>{tool})(?![\w-]))"
    opening_fence = rf"(?P<fence>{fence}\w{{0,12}}{new_line})?"
    code = rf"[ \t]{{0,12}}(?P<code>{fence})"
    patterns = {
        Part.START: rf"{space}(?:(?P<think>{tag('<')})|{opening_fence}{step})",
        Part.THINK_BLOCK: rf"(?:{new_line})?(?P<think_end>{tag('</')})",
        Part.THOUGHT: rf"(?:{new_line}|{new_sentence}){opening_fence}{step_or_observation}",
        Part.CALL: new_line + step_or_observation,
        Part.UNMARKED: rf"{line_start}(?:{step}{real_call}|{code}|(?P<think_end>{tag('</')}))",
        Part.UNMARKED_CODE: line_start + code,
        Part.ANSWER: "(?!)",
        Part.FENCED_ANSWER: rf"{new_line}(?P<fence_end>{fence}){space}\Z",
    }
    return {part: re.compile(source, re.IGNORECASE) for part, source in patterns.items()}
