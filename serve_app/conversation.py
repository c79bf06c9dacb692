"""The turns before a question, as a service with a prompt of its own shows them to the model."""

from collections.abc import Sequence

from serve_app.requests import Message
from serve_app.tokens import CUT_NOTE, SEPARATOR_TOKENS, estimate_tokens, shortened

_LEAST_TOKENS = 16
_SLICE = 2**16


def instructions(messages: Sequence[Message]) -> list[Message]:
    return [message for message in messages if message.role == "system"]


def dialogue(messages: Sequence[Message]) -> list[Message]:
    """What the user and the assistant said. Past calls are of tools that the model now lacks."""
    return [
        message.model_copy(update={"tool_calls": []}) if message.tool_calls else message
        for message in messages
        if message.role in ("user", "assistant") and message.content.strip()
    ]


def tokens_of(messages: Sequence[Message]) -> int:
    """Counts in slices, between which other threads get their turn."""
    texts = (message.content for message in messages)
    slices = (text[at : at + _SLICE] for text in texts for at in range(0, len(text), _SLICE))
    return sum(map(estimate_tokens, slices)) + SEPARATOR_TOKENS * len(messages)


def latest_turns(messages: Sequence[Message], room: int) -> list[Message]:
    """The newest exchanges that fit, each from a user's turn on. Only the very last is cut."""
    turns = dialogue(messages)
    start = len(turns)
    left = room
    for at in reversed(range(len(turns))):
        left -= tokens_of([turns[at]])
        if turns[at].role == "user":
            if left < 0:
                return turns[start:] or _cut(turns[at:], room)
            start = at
    return turns[start:]


def _cut(exchange: list[Message], room: int) -> list[Message]:
    """Each turn may take an equal share of what those before it have left."""
    kept: list[Message] = []
    for turn in exchange:
        share = room // (len(exchange) - len(kept)) - SEPARATOR_TOKENS
        if tokens_of([turn]) - SEPARATOR_TOKENS > share:
            if (share := share - estimate_tokens(CUT_NOTE)) < _LEAST_TOKENS:
                return []
            turn = Message(role=turn.role, content=shortened(turn.content, share))
        kept.append(turn)
        room -= tokens_of([turn])
    return kept
