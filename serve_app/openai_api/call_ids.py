"""Carries a call's state in its id, the one part of it that every client sends back."""

import base64
import secrets
from contextlib import suppress

from serve_app.events import ToolCall

_MARK = "__state__"


def id_with_state(call: ToolCall) -> str:
    call_id = call.id or f"call_{secrets.token_hex(12)}"
    if call.state is None:
        return call_id
    return call_id + _MARK + base64.urlsafe_b64encode(call.state.encode()).decode().rstrip("=")


def id_and_state(given: str) -> tuple[str, str | None]:
    call_id, mark, state = given.partition(_MARK)
    if call_id and mark:
        with suppress(ValueError):
            return call_id, base64.urlsafe_b64decode(state + "==").decode()
    return given, None
