"""Where each part of a ReAct reply can end. A pattern's named group says what ends it."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

BULLET = r"(?:[-*+\u2022]|\d{1,2}[.)])"
NAME_KEYS = ("action", "name", "tool")  # of a call that is written as one JSON object
MAX_ECHO_CHARACTERS = 4000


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

    colon, line_end = one("[:\uff1a]"), one(r"[\r\n]")  # Chinese has a wide colon

    def marker(**kinds: str) -> str:
        """Such as `Thought:`, `**Thought 2:**` or `## thought:`."""
        names = any_of(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items())
        heading = rf"(?(answer)[*_]{{0,3}}{line_end}|(?!))"
        closed = rf"[ \d]{{0,3}}(?:[*_]{{1,3}}{colon}|{colon}(?(bold)[*_]{{0,3}})|{heading})"
        return rf"[ \t#]{{0,12}}(?P<bold>[*_]{{1,3}})?{names}{closed}"

    def tag(opening: str) -> str:
        return f"{word(opening + 'think')}(?:{word('ing')})?{one('>')}"

    space, fence, line_start = r"\s{0,32}", word("```"), r"(?<=\n)"
    new_line = line_end + space
    new_sentence = r"(?<=[.!?:] )|(?<=[\u3002\uff01\uff1f])"
    steps = {"thought": word("thought"), "action": word("action"), "answer": word("final answer")}
    step = marker(**steps)
    step_or_observation = marker(**steps, observation=word("observation"))
    opening_fence = rf"(?P<fence>{fence}\w{{0,12}}{new_line})?"
    code = rf"[ \t]{{0,12}}(?P<code>{fence})"
    think, think_end = f"(?P<think>{tag('<')})", f"(?P<think_end>{tag('</')})"
    brace, quote = one(r"\{"), one("[\"']")
    call_tag = rf"(?<!`)(?P<call_tag>{word('<tool_call>')}){space}(?={brace})"

    bullet = any_of([BULLET, r"\d{0,2}\Z"]) if partial else BULLET
    item = rf"(?:[ \t]{{0,12}}{bullet}{one(' ')})"
    question = rf"{item}?[ \t#*_]{{0,12}}{word('question')}[*_]{{0,3}}{colon}"
    echo = rf"(?:{question}[^\r\n]{{0,{MAX_ECHO_CHARACTERS}}}+{new_line})"

    # Prose has lines such as "Action: call Ann", so there it counts only before a real call.
    tool = any_of(map(word, sorted(tools, key=len, reverse=True)))
    name_end = any_of([r"(?=[\r\n(\[{:,]|\Z)", *map(word, ("args", "arguments", "action input"))])
    by_name = rf"[ *_`\"']{{0,8}}{tool}[ *_`\"']{{0,8}}{name_end}"
    name_key = quote + any_of(map(word, NAME_KEYS)) + quote
    by_object = rf"[\s`]{{0,32}}(?:{word('json')}{space})?{brace}{space}{name_key}"
    real_call = f"(?(action)(?P<call>{by_name}|{by_object}))"
    # An answer may start with a list or a question too, and its lists may have a "Thought:".
    first_step = f"(?P<lead_in>{echo}{item}?|{item})?{step}(?(lead_in){real_call})"
    step_in_prose = f"(?P<item>{item})?{step}{real_call}(?(item)(?(thought)(?!)))"
    step_in_thought = f"(?:{new_line}{item}?|{new_sentence}){opening_fence}{step_or_observation}"
    patterns = {
        Part.START: f"{space}(?:{echo}?(?:{think}|{call_tag})|{opening_fence}{first_step})",
        Part.THINK_BLOCK: f"(?:{new_line})?{think_end}",
        Part.THOUGHT: f"{step_in_thought}|(?:{new_line})?{call_tag}",
        Part.CALL: f"{new_line}{item}?{step_or_observation}|(?:{new_line}|(?<=>) ?){call_tag}",
        Part.UNMARKED: f"{line_start}(?:{step_in_prose}|{code}|{think_end})|{call_tag}",
        Part.UNMARKED_CODE: line_start + code,
        Part.ANSWER: "(?!)",
        Part.FENCED_ANSWER: rf"{new_line}(?P<fence_end>{fence}){space}\Z",
    }
    return {part: re.compile(source, re.IGNORECASE) for part, source in patterns.items()}
