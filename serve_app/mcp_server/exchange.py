"""One HTTP request on its way through the SDK, and what the SDK cannot do for it."""

import asyncio
import secrets
from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Scope, Send

from serve_app.events import Failed
from serve_app.gateway.responses import REFUSALS, STATUS, reply_with

SESSION_HEADER = "mcp-session-id"
SCOPE_KEY = "headwater.exchange"
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


def refusal(failed: Failed, call_id: object = None) -> ASGIApp:
    """A JSON-RPC error, with the failure's true HTTP status."""
    status = STATUS.get(failed.code, 500)
    error = {
        "code": _INVALID_REQUEST if status < 500 else _INTERNAL_ERROR,
        "message": failed.message,
        "data": {"code": failed.code, "retryable": failed.retryable},
    }
    return reply_with({"jsonrpc": "2.0", "id": call_id, "error": error}, status, failed.retry_after)


class Exchange:
    def __init__(self, request: Request, body: bytes, message: object) -> None:
        self._request, self._unread = request, body
        self._message: dict[str, Any] = message if isinstance(message, dict) else {}
        self._held: Message | None = None
        self._refused = False
        self.id = self._message.get("id")
        self.cancelled = asyncio.Event()
        self.failure: Failed | None = None

    @property
    def cancels(self) -> object:
        """The id of the call that this message cancels, if it is such a message."""
        match self._message:
            case {"method": "notifications/cancelled", "params": {"requestId": call_id}}:
                return call_id
        return None

    async def through(self, sdk: ASGIApp, scope: Scope, send: Send) -> None:
        async def send_unless_refused(message: Message) -> None:
            # The headers wait for the first message, so that a refusal has its true status.
            if message["type"] == "http.response.start":
                self._held = self._with_session(message)
                return
            if start := self._held:
                self._held = None
                # Any other failure is a result, for the caller's model to read.
                if self.failure and STATUS.get(self.failure.code) in REFUSALS:
                    self._refused = True
                    await refusal(self.failure, self.id)(scope, self._receive, send)
                else:
                    await send(start)
            if not self._refused:
                await send(self._unless_cancelled(message))

        try:
            await sdk({**scope, SCOPE_KEY: self}, self._receive, send_unless_refused)
        finally:
            self.cancelled.set()

    async def _receive(self) -> Message:
        if body := self._unread:
            self._unread = b""
            return {"type": "http.request", "body": body}
        return await self._request.receive()

    def _unless_cancelled(self, part: Message) -> Message:
        """The stream of a cancelled call ends with no result, which clients would complain of."""
        was_cancelled = self.failure and self.failure.code == "cancelled"
        if was_cancelled and part.get("body", b"").startswith(b"event:"):
            return {**part, "body": b""}
        return part

    def _with_session(self, start: Message) -> Message:
        """Nothing is kept for a session. Its id only tells one client's calls from another's."""
        if self._message.get("method") != "initialize":
            return start
        header = SESSION_HEADER.encode(), secrets.token_hex(16).encode()
        return {**start, "headers": [*start["headers"], header]}
