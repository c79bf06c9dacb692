"""Makes a model's or a tool's text fit to send on."""

from bisect import bisect_right

from serve_app.knowledge.context import estimate_tokens

CUT_NOTE = "\n[The rest is cut, to fit the model's context.]"


def encodable(text: str) -> str:
    """Half of a surrogate pair would break every encoder further on."""
    return text.encode(errors="replace").decode()


def start_within(text: str, tokens: int) -> str:
    text = text[: 3 * tokens + 1]  # the estimate counts at most three characters as one token
    if estimate_tokens(text) <= tokens:
        return text
    end = bisect_right(range(1, len(text) + 1), tokens, key=lambda n: estimate_tokens(text[:n]))
    return text[:end]


def shortened(text: str, tokens: int) -> str:
    start = start_within(text, tokens)
    return text if start == text else start + CUT_NOTE
