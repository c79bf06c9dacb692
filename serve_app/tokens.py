"""Measures and cuts text for a model's window, without that model's tokenizer."""

from bisect import bisect_right
from string import ascii_lowercase

ANSWER_TOKENS = 1024
# For what a template puts around each passage or turn, such as its number.
SEPARATOR_TOKENS = 8
CUT_NOTE = "\n[The rest is cut, to fit the model's context.]"
_LETTERS_ALIKE = bytes.maketrans(ascii_lowercase.encode(), b"a" * len(ascii_lowercase))


def estimate_tokens(text: str) -> int:
    """A high guess for any tokenizer: one token for two small Latin letters, else one a byte.

    Digits, punctuation and scripts that a model barely knows really do take a token a byte.
    """
    data = text.encode().translate(_LETTERS_ALIKE)
    # A space shares the token of the letters after it.
    return len(data) - data.count(b"aa") - data.count(b" a")


def room_for_answer(window: int, max_tokens: int | None) -> int:
    return max_tokens or min(ANSWER_TOKENS, window // 4)


def start_within(text: str, tokens: int) -> str:
    text = text[: 3 * tokens + 1]  # the estimate counts at most three characters as one token
    if estimate_tokens(text) <= tokens:
        return text
    end = bisect_right(range(1, len(text) + 1), tokens, key=lambda n: estimate_tokens(text[:n]))
    return text[:end]


def shortened(text: str, tokens: int) -> str:
    start = start_within(text, tokens)
    return text if start == text else start + CUT_NOTE
