"""The steps so far, as the model is shown them, cut to fit its window."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from serve_app.agent.citations import Renumbering
from serve_app.events import ToolCall
from serve_app.requests import Message, PastCall, PastStep
from serve_app.tokens import CUT_NOTE, estimate_tokens, shortened

# For what a template puts around a call, and the note on a cut.
_CALL_TOKENS = 24 + estimate_tokens(CUT_NOTE)
_LEAST_TOKENS = 32


@dataclass
class Exchange:
    """A call and what came of it. A call with no name stands for a reply that made none."""

    call: ToolCall
    arguments: dict[str, Any] = field(default_factory=dict)
    observation: str = ""
    failed: bool = False


@dataclass
class Step:
    thought: str
    exchanges: list[Exchange]


def from_history(past: PastStep) -> Step:
    # Its citations count the sources of another run.
    observation = Renumbering([]).feed(past.observation or "", last=True)
    call = ToolCall("", past.action or "", "")
    return Step(past.thought or "", [Exchange(call, past.arguments or {}, observation)])


def fitted(steps: list[Step], room: int) -> list[Step]:
    """Cuts the longest texts to one length, and if need be leaves out the oldest steps."""
    kept: list[Step] = []
    sizes: list[int] = []
    spare = room
    for step in reversed(steps):
        texts = [step.thought, *(each.observation for each in step.exchanges)]
        counts = [estimate_tokens(text[: 3 * room]) for text in texts]
        calls = (json.dumps(each.arguments, ensure_ascii=False) for each in step.exchanges)
        fixed = sum(_CALL_TOKENS + estimate_tokens(call) for call in calls)
        spare -= fixed + sum(min(count, _LEAST_TOKENS) for count in counts)
        if spare < 0 and kept:
            break
        kept.append(step)
        sizes += counts
        room -= fixed
    most = _largest_share(sizes, room)
    return [
        Step(
            shortened(step.thought, most),
            [Exchange(e.call, e.arguments, shortened(e.observation, most)) for e in step.exchanges],
        )
        for step in reversed(kept)
    ]


def _largest_share(sizes: list[int], room: int) -> int:
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return max(share, _LEAST_TOKENS)
        room -= size
    return max(sizes, default=0)


def as_history(steps: list[Step]) -> list[dict[str, Any]]:
    return [
        {
            "thought": "" if position else step.thought,
            "action": exchange.call.name,
            "arguments": exchange.arguments,
            "observation": exchange.observation,
        }
        for step in steps
        for position, exchange in enumerate(step.exchanges)
    ]


def as_turns(steps: list[Step]) -> Iterator[Message]:
    for step in steps:
        thought = step.thought and f"Thought: {step.thought}"
        if not step.exchanges[0].call.name:
            yield Message(role="assistant", content=thought or "...")
            yield Message(role="user", content=step.exchanges[0].observation)
            continue
        calls = [
            PastCall(
                id=each.call.id,
                name=each.call.name,
                arguments=json.dumps(each.arguments, ensure_ascii=False),
                state=each.call.state,
            )
            for each in step.exchanges
        ]
        yield Message(role="assistant", content=thought, tool_calls=calls)
        for each in step.exchanges:
            yield Message(role="tool", content=each.observation, tool_call_id=each.call.id)
