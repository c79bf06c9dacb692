"""A service's events as a chat completion, whole or in chunks."""

import time
from collections.abc import AsyncGenerator
from typing import Any

from starlette.responses import Response

from serve_app.errors import HeadwaterError
from serve_app.events import (
    CUT_SHORT,
    Done,
    Event,
    Failed,
    Reasoning,
    Sources,
    Started,
    Text,
    ToolCall,
)
from serve_app.gateway.responses import encode, reply_with
from serve_app.openai_api.call_ids import id_with_state
from serve_app.openai_api.errors import error_body, refusal
from serve_app.openai_api.fields import ChatBody
from serve_app.service import Reply, Stream, collect

Json = dict[str, Any]
_CHOICE = b',"choices":[{"index":0,"finish_reason":null,"delta":'


async def collected(events: Stream) -> AsyncGenerator[Reply | Failed, None]:
    try:
        yield await collect(events)
    except HeadwaterError as error:
        yield error.event


class Completion:
    """The wire of one chat completion."""

    def __init__(self, body: ChatBody, request_id: str, model: str, own: str | None) -> None:
        """The reply names `model`, unless another than `own` answers in its place."""
        self._id, self._created = f"chatcmpl-{request_id}", int(time.time())
        self._model, self._own = model, own
        self._with_usage = body.stream_options.include_usage
        # A model cannot be held to one call, but the client need not see the others.
        self._most_calls = None if body.parallel_tool_calls else 1
        self._calls = 0
        self._sources: Sources | None = None
        self._opened = False

    def reply(self, message: Event | Reply, streaming: bool) -> Response | None:
        if isinstance(message, Failed):
            return refusal(message)
        return reply_with(self._whole(message)) if isinstance(message, Reply) else None

    def chunk(self, message: Event | Reply) -> bytes:
        if not self._opened:
            return self._open(message) + self.chunk(message)
        if type(message) is Text:
            return self._text % encode(message.text)
        match message:
            case Reasoning():
                return self._reasoning % encode(message.text)
            case ToolCall() if self._calls != self._most_calls:
                self._calls += 1
                call = {"index": self._calls - 1} | _call(message)
                return self._delta % encode({"tool_calls": [call]})
            case Sources():
                self._sources = message
            case Done():
                return self._ending(message)
            case Failed():
                return b"data: %b\n\n" % encode(error_body(message))
        return b""

    def _open(self, first: Event | Reply) -> bytes:
        """Makes the patterns that leave only its own text to be encoded for each token."""
        self._opened = True
        self._head = self._envelope(
            "chat.completion.chunk", first.model if isinstance(first, Started) else None
        )
        start = b"data: " + encode(self._head)[:-1].replace(b"%", b"%%") + _CHOICE
        self._delta = start + b"%b}]}\n\n"
        self._text = start + b'{"content":%b}}]}\n\n'
        self._reasoning = start + b'{"reasoning_content":%b}}]}\n\n'
        return self._delta % b'{"role":"assistant","content":""}'

    def _ending(self, done: Done) -> bytes:
        choice = {"index": 0, "delta": {}, "finish_reason": _finish(done, self._calls)}
        chunks = [{"choices": [choice]} | _sources(self._sources)]
        if self._with_usage and (usage := _usage(done)):
            chunks.append({"choices": [], "usage": usage})
        events = [*(encode(self._head | chunk) for chunk in chunks), b"[DONE]"]
        return b"".join(b"data: %b\n\n" % event for event in events)

    def _whole(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls := reply.tool_calls[: self._most_calls]:
            message |= {"content": reply.text or None, "tool_calls": list(map(_call, calls))}
        finish = _finish(reply.done, len(calls))
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": finish}
        return (
            self._envelope("chat.completion", reply.done.model)
            | {"choices": [choice], "usage": _usage(reply.done)}
            | _sources(reply.sources)
        )

    def _envelope(self, kind: str, answering: str | None) -> Json:
        stood_in = self._own and answering and answering != self._own
        model = answering if stood_in else self._model
        return {"id": self._id, "object": kind, "created": self._created, "model": model}


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": id_with_state(call), "type": "function", "function": function}


def _finish(done: Done, calls: int) -> str:
    """`step_limit` is not `length`, for which clients offer to continue. The text tells of it."""
    if done.finish_reason in CUT_SHORT:
        return done.finish_reason
    return "tool_calls" if calls else "stop"


def _usage(done: Done) -> Json | None:
    if done.in_token is None or done.out_token is None:
        return None
    return {
        "prompt_tokens": done.in_token,
        "completion_tokens": done.out_token,
        "total_tokens": done.in_token + done.out_token,
    }


def _sources(found: Sources | None) -> Json:
    """Open WebUI would take a key named `sources` for its own citations, which differ in form."""
    return {"headwater_sources": found.sources} if found else {}
