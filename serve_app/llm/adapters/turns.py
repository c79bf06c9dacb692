"""A conversation's past turns, in a form that whichever model comes next accepts."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from serve_app.requests import Message, PastCall

Json = dict[str, Any]
CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_STATE_VERSION = 1


def pack_state(model_id: str, value: Any) -> str:
    return json.dumps({"version": _STATE_VERSION, "model": model_id, "value": value})


def state_for(model_id: str, call: PastCall) -> Any:
    """What this model asked to see again. After a fallback, another's would be refused."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        state = json.loads(call.state or "")
        if (state["version"], state["model"]) == (_STATE_VERSION, model_id):
            return state["value"]
    return None


def fitting_id(call_id: str | None, pattern: re.Pattern[str] = CALL_ID) -> str:
    """The id itself if the vendor takes it, and else nine characters that stand for it."""
    if call_id and pattern.fullmatch(call_id):
        return call_id
    return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]


def arguments_of(call: PastCall) -> Json:
    """For formats that want an object, even where the model wrote something else."""
    try:
        return msgspec.json.decode(call.arguments or "{}", type=dict)
    except (ValueError, RecursionError):
        return {"invalid_json": call.arguments}


def thoughts_of(model_id: str, message: Message) -> list[Json]:
    """The signed blocks of reasoning that led to a message's calls."""
    states = (state_for(model_id, call) for call in message.tool_calls)
    return [block for state in states if isinstance(state, list) for block in state]


def system_texts(conversation: list[Message]) -> list[str]:
    return [m.content for m in conversation if m.role == "system" and m.content.strip()]


def alternating(
    conversation: list[Message], blocks_of: Callable[[Message], list[Json]]
) -> list[Json]:
    """Turns of the user and the assistant, none of them empty. A tool speaks for the user."""
    turns: list[Json] = []
    for message in conversation:
        if message.role == "system" or not (blocks := blocks_of(message)):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns
