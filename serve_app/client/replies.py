"""Turns the bytes of a reply into events, and its failures into `HeadwaterError`."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from serve_app import sse
from serve_app.client.calls import Call
from serve_app.client.failures import cut_off, refusal, seconds_to_wait, timed_out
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

_MAX_REFUSAL_BYTES = 2**16
Headers = Callable[[str], str | None]


class _Error(msgspec.Struct):
    message: str
    code: ErrorCode = "internal"
    retryable: bool = False
    retry_after: float | None = None

    def exception(self, retry_after: float | None = None) -> HeadwaterError:
        wait = retry_after if self.retry_after is None else self.retry_after
        return HeadwaterError(self.code, self.message, self.retryable, wait)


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
_NONSENSE = (msgspec.DecodeError, ValueError, RecursionError)


def reader_for(call: Call, status: int, header: Headers) -> "Reader":
    media = (header("Content-Type") or "").partition(";")[0].strip().lower()
    if status == 200 and media == "text/event-stream" and call.reply == "events":
        return Reader(call.timeout if call.strict else None)
    is_answer = 200 <= status < 300 and media == "application/json" and call.reply != "events"
    return _WholeReader(call, status, header, is_answer)


class Reader:
    """Reads one streamed reply. Feed it until `ended`; an empty read means a cut connection.

    `patience` is the seconds for which keep-alives alone may come.
    """

    def __init__(self, patience: float | None = None) -> None:
        self.ended = False
        self._patience = patience
        self._heard = time.monotonic()
        self._decoder = sse.Decoder()
        self._model: str | None = None
        self._sources: tuple[Source, ...] | None = None

    def feed(self, data: bytes) -> Iterator[Event]:
        if not data:
            raise cut_off()
        payloads = self._decoder.feed(data)
        try:
            for payload in payloads:
                if not self.ended:
                    yield from self._events(_decode(payload))
        except _NONSENSE as error:
            raise _unreadable(error) from error
        if self._patience is not None:
            if payloads:
                self._heard = time.monotonic()
            elif time.monotonic() - self._heard > self._patience:
                raise timed_out(self._patience)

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


class _WholeReader(Reader):
    """Reads a reply that is not a stream: an answer in one piece, or a refusal."""

    def __init__(self, call: Call, status: int, header: Headers, is_answer: bool) -> None:
        super().__init__()
        self._call, self._status, self._header, self._is_answer = call, status, header, is_answer
        self._body = bytearray()

    def feed(self, data: bytes) -> Iterator[Event]:
        self._body += data
        if not self._is_answer and (not data or len(self._body) > _MAX_REFUSAL_BYTES):
            raise self._refusal()
        if len(self._body) > sse.MAX_EVENT_BYTES:
            raise HeadwaterError("too-large", f"the reply is over {sse.MAX_EVENT_BYTES >> 20} MiB")
        if not data:
            self.ended = True
            try:
                if len(self._body) < int(self._header("Content-Length") or 0):
                    raise cut_off()
                if self._call.reply == "json":
                    yield from (Result(json.loads(self._body)), Done())
                else:
                    yield from self._events(_decode(self._body))
            except _NONSENSE as error:
                raise _unreadable(error) from error

    def _refusal(self) -> HeadwaterError:
        retry_after = seconds_to_wait(self._header("Retry-After"))
        with suppress(*_NONSENSE):
            if error := _decode(self._body).error:
                return error.exception(retry_after)
        return refusal(self._call.url.partition("/api/v1/")[0], self._status, retry_after)


def _unreadable(cause: Exception) -> HeadwaterError:
    return HeadwaterError("internal", f"cannot read the server's reply: {cause}")


def text_of(event: Event) -> str:
    """What an event adds to the answer."""
    if isinstance(event, Result):
        return json.dumps(event.value, ensure_ascii=False)
    return event.text if isinstance(event, Text) else ""


def result_of(events: Iterable[Event]) -> Any:
    results = [event.value for event in events if isinstance(event, Result)]
    if not results:
        raise HeadwaterError("invalid-request", "this call answers in text, not in JSON")
    return results[-1]
