"""The Chat Completions wire format."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from serve_app.events import Event, Reasoning, Text
from serve_app.llm.adapters.base import Adapter, as_function, given
from serve_app.llm.adapters.parsing import Call, ReplyParser, as_count
from serve_app.llm.adapters.turns import CALL_ID, Json, arguments_of, fitting_id, state_for
from serve_app.requests import LlmRequest, Message

_THOUGHT_START = re.compile(r"^<(?:thought|think)>")
_THOUGHT_END = re.compile(r"</(?:thought|think)>")
# Gemini refuses a call that it has not signed, unless the call carries this.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallPiece(Struct):
    index: int | str | None = None
    id: Any = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Struct):
    content: str | list[Any] | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    refusal: Any = None
    tool_calls: list[_CallPiece] | _CallPiece | None = None
    extra_content: Any = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: Any = None
    error: Any = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: Any = None
    error: Any = None
    # Some servers write an error's fields at the top.
    message: Any = None
    detail: Any = None
    code: Any = None


class ChunkParser(ReplyParser[_Chunk]):
    wire_format = "Chat Completions"
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self, model_id: str) -> None:
        super().__init__(model_id)
        self._open_calls: dict[int | str | None, Call] = {}
        self._had_text = self._refused = self._in_thought = False
        self._complaint: Json | None = None

    def take(self, message: _Chunk) -> None:
        if message.error:
            return self.fail(message.error)
        if usage := message.usage:
            self.count(usage, ("prompt_tokens",), "completion_tokens")
            # Gemini counts its reasoning in the total alone.
            if self.in_token and self.out_token is not None and isinstance(usage, dict):
                total = as_count(usage.get("total_tokens")) or 0
                self.out_token = max(self.out_token, total - self.in_token)
        if not message.choices and (words := message.message or message.detail):
            self._complaint = {"message": words, "code": message.code}
        for choice in message.choices or ():
            if choice.error:
                return self.fail(choice.error)
            # A stream's last chunk may repeat the whole answer as `message`.
            if delta := (choice.message or choice.delta) if self.whole else choice.delta:
                self._take_delta(delta)
                self._had_text = self._had_text or bool(delta.content)
            elif choice.message and not self._had_text:
                self._take_delta(choice.message)
            if choice.finish_reason or (self.whole and delta):
                self.stop(choice.finish_reason or "stop")
        return None

    def _take_delta(self, delta: _Delta) -> None:
        content = delta.content
        if delta.reasoning or delta.reasoning_content:
            plain = isinstance(delta.reasoning, str) and delta.reasoning
            self.emit(Reasoning, plain or delta.reasoning_content)
        if isinstance(content, list):
            self._take_parts(content, Text)
        elif content and (delta.extra_content or self._in_thought):
            self._take_marked(content, delta.extra_content)
        else:
            self.emit(Text, content)
        if delta.refusal and isinstance(delta.refusal, str):
            self._refused = True
            self.emit(Text, delta.refusal)
        if pieces := delta.tool_calls:
            for piece in pieces if isinstance(pieces, list) else [pieces]:
                self._take_call(piece)

    def _take_parts(self, parts: list[Any], kind: type[Text | Reasoning]) -> None:
        for part in parts:
            match part:
                case {"thinking": list(inner)} if kind is Text:
                    self._take_parts(inner, Reasoning)
                case {"thinking": thought}:
                    self.emit(Reasoning, thought)
                case {"text": text, "type": "reasoning" | "thinking"}:
                    self.emit(Reasoning, text)
                case {"text": text} | str(text):
                    self.emit(kind, text)

    def _take_marked(self, content: str, marks: Any) -> None:
        """Gemini marks the chunks of a thought, and closes its tag in the chunk after them."""
        thought, *answer = _THOUGHT_END.split(content, maxsplit=1)
        match marks:
            case {"google": {"thought": True}}:
                self.emit(Reasoning, _THOUGHT_START.sub("", thought))
                self.emit(Text, "".join(answer))
                self._in_thought = not answer
            case _:
                closes = self._in_thought and not thought
                self.emit(Text, answer[0] if closes else content)
                self._in_thought = False

    def _take_call(self, piece: _CallPiece) -> None:
        function, call = piece.function or _Function(), self._open_calls.get(piece.index)
        if not call or (function.name and _is_another(call, piece.id, function.arguments)):
            call = self._open_calls[piece.index] = Call()
            self.calls.append(call)
        call.id, call.name = call.id or piece.id, call.name or function.name
        call.state = call.state or piece.extra_content
        call.add(function.arguments)

    def ending(self) -> list[Event]:
        if self._complaint and not (self.finish or self.error):
            self.fail(self._complaint)
        if self._refused and self.finish == "stop":
            self.stop("refusal")
        return super().ending()


def _is_another(call: Call, call_id: Any, arguments: Any) -> bool:
    """Some servers give all calls one index or none, and others repeat the name in each piece."""
    if call.id and call_id and call.id != call_id:
        return True
    if not (arguments and str(arguments).startswith("{")):
        return False
    try:
        json.loads("".join(call.pieces))
    except (ValueError, RecursionError):
        return False
    return True


def _json_schema(schema: Json) -> Json:
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


@dataclass(frozen=True)
class Dialect:
    """How one vendor departs from the format."""

    token_limit_field: str = "max_tokens"
    asks_for_usage: bool = True
    response_format: Callable[[Json], Json] = _json_schema
    call_id: re.Pattern[str] = CALL_ID
    signs_calls: bool = False
    model_prefix: str = ""
    escape: Callable[[str], str] = str


@dataclass(frozen=True)
class ChatCompletions(Adapter):
    parser = ChunkParser
    dialect: Dialect = field(default_factory=Dialect)

    def defaults(self) -> Json:
        asks = self.model.streaming and self.dialect.asks_for_usage
        return {"stream_options": {"include_usage": True}} if asks else {}

    def fields(self, request: LlmRequest) -> Json:
        dialect, name = self.dialect, self.model.name
        shape = request.json_schema and dialect.response_format(request.json_schema)
        if request.strict_schema and shape and "json_schema" in shape:
            shape["json_schema"]["strict"] = True
        return given(
            model=name if "/" in name else dialect.model_prefix + name,
            messages=[self._turn(message) for message in request.conversation()],
            stream=self.model.streaming,
            temperature=request.temperature,
            top_p=request.top_p,
            stop=request.stop,
            response_format=shape,
            tools=[as_function(tool) for tool in request.tools],
            tool_choice=request.tool_choice if request.tools else None,
            **{dialect.token_limit_field: request.max_tokens},
        )

    def _turn(self, message: Message) -> Json:
        dialect = self.dialect
        turn: Json = {"role": message.role, "content": dialect.escape(message.content)}
        if message.tool_call_id:
            turn["tool_call_id"] = fitting_id(message.tool_call_id, dialect.call_id)
        for number, call in enumerate(message.tool_calls):
            unsigned = _UNSIGNED if dialect.signs_calls and number == 0 else None
            # Servers parse past arguments for their chat templates, and refuse broken ones.
            arguments = msgspec.json.encode(arguments_of(call)).decode()
            sent = given(
                id=fitting_id(call.id, dialect.call_id),
                type="function",
                function={"name": call.name, "arguments": dialect.escape(arguments)},
                extra_content=state_for(self.model.id, call) or unsigned,
            )
            turn.setdefault("tool_calls", []).append(sent)
        if message.tool_calls and not message.content:
            turn["content"] = None
        return turn
