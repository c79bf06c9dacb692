"""The Chat Completions wire format."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from serve_app import sse
from serve_app.events import Done, Event, FinishReason, Reasoning, Text
from serve_app.llm.http import Endpoint, Http
from serve_app.llm.refusals import ProviderError, explain
from serve_app.requests import LlmRequest
from serve_app.service import Stream

_FINISH_REASONS: dict[str, FinishReason] = {
    "length": "length",
    "content_filter": "content_filter",
    "tool_calls": "tool_calls",
}


@dataclass(frozen=True)
class ChatCompletions:
    http: Http
    endpoint: Endpoint
    model: str
    token_limit_field: str

    def __call__(self, request: LlmRequest) -> Stream:
        schema = request.json_schema and {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": request.json_schema},
        }
        body = {
            "model": self.model,
            "messages": [{"role": m.role, "content": m.content} for m in request.conversation()],
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": request.temperature,
            self.token_limit_field: request.max_tokens,
            "stop": request.stop or None,
            "response_format": schema or None,
        }
        sent = {name: value for name, value in body.items() if value is not None}
        return self.http.stream(self.endpoint, sent, ChunkParser)


class _Part(Struct):
    type: str = "text"
    text: str = ""


class _Delta(Struct):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


class ChunkParser:
    def __init__(self, content_type: str) -> None:
        self.over = False
        self._decoder = sse.Decoder()
        # A server that cannot stream sends one JSON body.
        self._whole = bytearray() if content_type == "application/json" else None
        self._finish: str | None = None
        self._refused = False
        self._usage = _Usage()
        self._error: str | None = None

    def feed(self, received: bytes) -> list[Event]:
        events: list[Event] = []
        text: list[str] = []
        for data in self._split(received):
            if data == b"[DONE]":
                self.over = True
                break
            try:
                chunk = _decode(data)
            except ValueError as error:
                chunk = _Chunk(error=f"its reply is not Chat Completions: {error}")
            if chunk.error:
                self._error, self.over = explain(chunk.error), True
                break
            if chunk.usage:
                self._count(chunk.usage)
            for choice in chunk.choices or ():
                self._finish = choice.finish_reason or self._finish
                if not (delta := choice.delta or choice.message):
                    continue
                if thought := delta.reasoning or delta.reasoning_content:
                    if text:
                        events.append(Text("".join(text)))
                        text.clear()
                    events.append(Reasoning(thought))
                if isinstance(delta.content, list):
                    text += [p.text for p in delta.content if p.type == "text" and p.text]
                elif delta.content:
                    text.append(delta.content)
                elif delta.refusal:
                    text.append(delta.refusal)
                    self._refused = True
        if text:
            events.append(Text("".join(text)))
        return events

    def _split(self, received: bytes) -> list[bytes]:
        if self._whole is None:
            return self._decoder.feed(received) if received else self._decoder.finish()
        self._whole += received
        if len(self._whole) > sse.MAX_EVENT_BYTES:
            raise ProviderError("provider", "its reply is too large")
        return [] if received else [bytes(self._whole)]

    def _count(self, usage: _Usage) -> None:
        """Providers report running totals, not increments."""
        if usage.prompt_tokens is not None:
            self._usage.prompt_tokens = usage.prompt_tokens
        if usage.completion_tokens is not None:
            self._usage.completion_tokens = usage.completion_tokens

    def ending(self) -> Done:
        if self._error:
            raise ProviderError("provider", self._error, retryable=True)
        if self._finish in (None, "error", "abort"):
            message = "the stream stopped before the answer was finished"
            raise ProviderError("provider", message, retryable=True)
        finish = "content_filter" if self._refused else self._finish
        return Done(
            _FINISH_REASONS.get(finish or "", "stop"),
            in_token=self._usage.prompt_tokens,
            out_token=self._usage.completion_tokens,
        )
