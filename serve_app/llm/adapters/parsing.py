"""What reading a reply involves in every wire format."""

import codecs
import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar
from uuid import uuid4

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Event, FinishReason, Reasoning, Text, ToolCall
from serve_app.llm.adapters.framing import Framing, ServerSentEvents, Whole
from serve_app.llm.adapters.turns import pack_state
from serve_app.llm.refusals import ProviderError, failure

MessageT = TypeVar("MessageT")

# Gateways pass one vendor's reasons on in another's format, so all formats share these.
_CUT = re.compile(r"(model_)?length|max_tokens|model_context_window|pause_turn|repetition")
_FILTERED = re.compile(r"content_filter|refusal|guardrail|safety|recitation|prohibited|blocklist")
_BROKEN = re.compile(r"error|abort|timeout|malformed|function_call_filter|schema_enforcement")
_LOOSE_ERROR = re.compile(r'[\r\n](?:error: ?|\[?\s*\{\s*"error"\s*:\s*)')
_UNFINISHED = "the stream stopped before the answer was finished"
_Utf16 = codecs.getincrementaldecoder("utf-16-le")


@dataclass
class Call:
    """A tool call that is still arriving."""

    id: Any = None
    name: Any = None
    pieces: list[str] = field(default_factory=list)
    state: Any = None

    def add(self, arguments: Any) -> None:
        """Takes a piece of JSON text, or the whole as a value."""
        if arguments:
            text = isinstance(arguments, str)
            self.pieces.append(arguments if text else json.dumps(arguments, ensure_ascii=False))


class ReplyParser(ABC, Generic[MessageT]):
    """A wire format names the type of its messages, and says in `take` what each one means."""

    wire_format: ClassVar[str]
    decoder: msgspec.json.Decoder[MessageT]

    def __init__(self, model_id: str) -> None:
        self.over = False
        self.whole = False
        self.finish: str | None = None
        self.calls: list[Call] = []
        self.in_token: int | None = None
        self.out_token: int | None = None
        self.error: ProviderError | None = None
        self._model_id = model_id
        self._head = b""
        self._framing: Framing | None = None
        self._events: list[Event] = []
        self._kind: type[Text | Reasoning] = Text
        self._pieces: list[str] = []
        self._mender: codecs.IncrementalDecoder | None = None

    @abstractmethod
    def take(self, message: MessageT) -> None: ...

    def framing_for(self, head: bytes) -> Framing:
        """Goes by the first bytes, since servers mislabel replies and ignore `stream`."""
        return Whole() if head[:1] in b"{[<" else ServerSentEvents()

    def emit(self, kind: type[Text | Reasoning], piece: Any) -> None:
        if piece and type(piece) is str:
            if kind is not self._kind:
                self._flush()
                self._kind = kind
            self._pieces.append(piece)

    def stop(self, reason: Any) -> None:
        if reason and isinstance(reason, str):
            self.finish = reason.lower()

    def count(self, usage: Any, inputs: tuple[str, ...], output: str) -> None:
        """Takes running totals. The input is the sum of its fields, if the first is there."""
        if isinstance(usage, dict):
            if as_count(usage.get(inputs[0])) is not None:
                self.in_token = sum(as_count(usage.get(name)) or 0 for name in inputs)
            if (out_token := as_count(usage.get(output))) is not None:
                self.out_token = out_token

    def fail(self, detail: Any) -> None:
        self.error, self.over = failure(detail), True

    def feed(self, received: bytes) -> list[Event]:
        try:
            messages = self._framing.feed(received) if self._framing else self._begin(received)
        except HeadwaterError as error:
            self.error, self.over = ProviderError("provider", error.message, error.retryable), True
            return []
        for data in messages:
            try:
                message: MessageT | None = self.decoder.decode(data)
            except (ValueError, RecursionError):
                message = self._decode_leniently(data, at_end=not received)
            if message is not None:
                self.take(message)
            if self.over:
                break
        self._flush()
        events, self._events = self._events, []
        return events

    def _begin(self, received: bytes) -> list[bytes]:
        self._head = (self._head + received).removeprefix(codecs.BOM_UTF8).lstrip()
        if not self._head or (received and len(self._head) < len(codecs.BOM_UTF8)):
            return []
        self._framing = self.framing_for(self._head)
        self.whole = isinstance(self._framing, Whole)
        return self._framing.feed(self._head) + ([] if received else self._framing.feed(b""))

    def _decode_leniently(self, data: bytes, at_end: bool) -> MessageT | None:
        """For what is not strict JSON: bad UTF-8, half a surrogate pair, NaN, or a marker."""
        text = data.decode(errors="replace").strip()
        if text == "[DONE]":
            self.over = True
        elif text not in ("", "null"):
            try:
                value = json.loads(text, strict=False)
                if self.whole and isinstance(value, list) and len(value) == 1:
                    value = value[0]  # how Google wraps an error
                self._mender = self._mender or _Utf16("replace")
                return msgspec.convert(value, self.decoder.type)  # type: ignore[no-any-return]
            except (ValueError, RecursionError) as error:
                cut = at_end and isinstance(error, json.JSONDecodeError) and text[0] != "<"
                if not cut:
                    message = f"its reply is not {self.wire_format}: {error}"
                    self.error, self.over = ProviderError("provider", message, True), True
        return None

    def _flush(self) -> None:
        if self._pieces:
            text = "".join(self._pieces)
            self._pieces.clear()
            if self._mender:  # it keeps half a pair until the other half comes
                text = self._mender.decode(text.encode("utf-16-le", "surrogatepass"))
            if text:
                self._events.append(self._kind(text))

    def ending(self) -> list[Event]:
        if self.error:
            raise self.error
        if not self.finish:
            raise self._loose_error() or ProviderError("provider", _UNFINISHED, True)
        if _BROKEN.match(self.finish):
            raise ProviderError("provider", f"{_UNFINISHED} ({_mended(self.finish)})", True)
        reason: FinishReason = "tool_calls" if self.calls else "stop"
        if _CUT.match(self.finish):
            reason = "length"
        elif _FILTERED.match(self.finish):
            reason = "content_filter"
        return [*self._tool_calls(reason), Done(reason, None, self.in_token, self.out_token)]

    def _tool_calls(self, reason: FinishReason) -> list[ToolCall]:
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            call_id = _mended(call.id)
            if not call_id or call_id in calls:
                call_id = f"call_{uuid4().hex}"
            # Arguments that the limit cut off are not the same as no arguments.
            arguments = _mended("".join(call.pieces)) or ("{}" if reason == "tool_calls" else "")
            state = pack_state(self._model_id, call.state) if call.state else None
            calls[call_id] = ToolCall(call_id, _mended(call.name), arguments, state)
        return list(calls.values())

    def _loose_error(self) -> ProviderError | None:
        if isinstance(self._framing, ServerSentEvents):
            tail = self._framing.tail.decode(errors="replace")
            if found := _LOOSE_ERROR.search(tail):
                with suppress(ValueError, RecursionError):
                    return failure(json.JSONDecoder().raw_decode(tail, found.end())[0])
        return None


def as_count(value: Any) -> int | None:
    found = re.fullmatch(r"(\d{1,15})(\.0)?", str(value))
    return int(found[1]) if found else None


def _mended(text: Any) -> str:
    return str(text or "").encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
