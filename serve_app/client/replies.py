"""Turns the bytes of a reply into events, and its failures into `HeadwaterError`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from serve_app import sse
from serve_app.errors import HeadwaterError
from serve_app.events import (
    Action,
    Done,
    ErrorCode,
    Event,
    FinishReason,
    Hop,
    Observation,
    Progress,
    Reasoning,
    Result,
    Source,
    Sources,
    Started,
    Text,
    Thought,
    ToolCall,
    Triple,
)

# For refusals that come from a proxy, and so carry no code.
_CODES: dict[int, ErrorCode] = {
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    413: "too-large",
    429: "rate-limited",
    502: "unavailable",
    503: "unavailable",
    504: "timeout",
}


class _Error(msgspec.Struct):
    message: str
    code: ErrorCode = "internal"
    retryable: bool = False

    def exception(self) -> HeadwaterError:
        return HeadwaterError(self.code, self.message, self.retryable)


class _Message(msgspec.Struct):
    response: str | None = None
    model: str | None = None
    reasoning: str | None = None
    progress: str | None = None
    sources: tuple[Source, ...] | None = None
    path: tuple[Hop, ...] = ()
    triples: tuple[Triple, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    chunk_type: str | None = None
    content: str = ""
    arguments: dict[str, Any] = {}
    end_of_message: bool = False
    object: str | None = None
    result: Any = None
    end_of_stream: bool = False
    finish_reason: FinishReason | None = None
    in_token: int | None = None
    out_token: int | None = None
    error: _Error | None = None


_decode = msgspec.json.Decoder(_Message).decode


class Reader:
    """Reads one streamed reply. Feed it until `ended`; an empty read means a cut connection."""

    def __init__(self) -> None:
        self.ended = False
        self._decoder = sse.Decoder()
        self._model: str | None = None
        self._sources: tuple[Source, ...] | None = None

    def feed(self, data: bytes) -> Iterator[Event]:
        if not data:
            raise cut_off()
        try:
            for payload in self._decoder.feed(data):
                if not self.ended:
                    yield from self._events(_decode(payload))
        except (msgspec.DecodeError, ValueError) as error:
            raise HeadwaterError("internal", f"cannot read the server's reply: {error}") from error

    def _events(self, message: _Message) -> Iterator[Event]:
        if message.progress:
            yield Progress(message.progress)
        # The closing message repeats the sources.
        if message.sources is not None and message.sources != self._sources:
            self._sources = message.sources
            yield Sources(message.sources, message.path, message.triples)
        if message.model and message.model != self._model:
            self._model = message.model
            yield Started(message.model)
        if message.reasoning:
            yield Reasoning(message.reasoning)
        yield from message.tool_calls
        match message.chunk_type:
            case "thought":
                yield Thought(message.content, message.end_of_message)
            case "action":
                yield Action(message.content, message.arguments)
            case "observation":
                yield Observation(message.content, message.end_of_message)
        if message.object is not None:
            yield Result(json.loads(message.object))
        elif message.result is not None:
            yield Result(message.result)
        elif message.response:
            yield Text(message.response)
        if message.error is not None:
            raise message.error.exception()
        if message.end_of_stream:
            self.ended = True
            finish_reason = message.finish_reason or "stop"
            yield Done(finish_reason, self._model, message.in_token, message.out_token)


def text_of(event: Event) -> str:
    """What an event adds to the answer."""
    if isinstance(event, Result):
        return json.dumps(event.value, ensure_ascii=False)
    return event.text if isinstance(event, Text) else ""


def cut_off() -> HeadwaterError:
    return HeadwaterError("unavailable", "the connection closed before the reply ended", True)


def refusal(url: str, status: int, body: bytes) -> HeadwaterError:
    """The error for a reply that is not a stream."""
    with suppress(msgspec.DecodeError, ValueError):
        if error := _decode(body).error:
            return error.exception()
    code = _CODES.get(status, "internal")
    message = f"{url} answered HTTP {status}, and not as a Headwater server does"
    return HeadwaterError(code, message, code in ("rate-limited", "unavailable", "timeout"))
