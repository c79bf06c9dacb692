"""Anthropic's Messages wire format."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec import Struct

from serve_app.events import Text
from serve_app.llm.adapters import turns
from serve_app.llm.adapters.base import Adapter, given
from serve_app.llm.adapters.blocks import BlockParser, Thought
from serve_app.llm.adapters.schemas import enforced_or_asked
from serve_app.llm.adapters.turns import Json
from serve_app.llm.http import Http
from serve_app.requests import LlmRequest, Message
from serve_app.service import Stream

MAX_TOKENS = 16_384  # the format demands a limit
VERSION = "2026-10-21"
_SAMPLING = ("temperature", "top_p", "top_k")  # VERSION refuses these, and the one before does not
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class _Block(Struct):
    """A content block, or a piece of one."""

    type: Any = None
    text: str | None = None
    thinking: Any = None
    signature: Any = None
    data: Any = None
    id: Any = None
    name: Any = None
    input: Any = None
    partial_json: Any = None
    stop_reason: Any = None


class _Event(Struct):
    """An event of a stream, or a whole message."""

    type: Any = None
    index: Any = None
    delta: _Block | None = None
    content_block: _Block | None = None
    content: list[_Block] | None = None
    stop_reason: Any = None
    message: Any = None
    usage: Any = None
    error: Any = None


class EventParser(BlockParser[_Event]):
    wire_format = "Messages"
    decoder = msgspec.json.Decoder(_Event)

    def take(self, message: _Event) -> None:
        if message.error or message.type == "error":
            self.fail(message.error or message.message)
        elif block := message.delta or message.content_block:
            self._take_block(message.index, block)
        elif message.content is not None:
            for index, block in enumerate(message.content):
                self._take_block(index, block)
            self.stop(message.stop_reason or "stop")
        elif isinstance(message.message, dict):
            # The output that this first event counts is not a total yet.
            self.count(message.message.get("usage"), _INPUTS, "")
        elif message.type == "message_stop":
            self.over = True
        if message.usage:
            self.count(message.usage, _INPUTS, "output_tokens")

    def _take_block(self, index: Any, block: _Block) -> None:
        if block.text:
            self.emit(Text, block.text)
        if block.thinking or block.signature or block.type == "redacted_thinking":
            self.think(index, block.thinking, block.signature, block.data)
        elif block.type == "tool_use":
            self.begin_call(index, block.id, block.name)
            self.add_arguments(index, block.input)
        elif block.partial_json:
            self.add_arguments(index, block.partial_json)
        elif block.stop_reason:
            self.stop(block.stop_reason)

    def block_of(self, thought: Thought) -> Json:
        if thought.redacted:
            return {"type": "redacted_thinking", "data": thought.redacted}
        text = "".join(thought.pieces)
        return {"type": "thinking", "thinking": text, "signature": thought.signature}


@dataclass(frozen=True)
class Messages(Adapter):
    """Vertex AI takes the model in the URL, and the version in the body."""

    parser = EventParser
    version: str | None = None
    on_vertex: bool = False

    def defaults(self) -> Json:
        return {"max_tokens": MAX_TOKENS}

    def fields(self, request: LlmRequest) -> Json:
        conversation = request.conversation()
        schema, asking = enforced_or_asked(request.json_schema)
        choice = request.tool_choice if request.tools else None
        return given(
            model=None if self.on_vertex else self.model.name,
            system="\n\n".join(turns.system_texts(conversation) + asking),
            messages=turns.alternating(conversation, self._blocks),
            stream=self.model.streaming,
            temperature=request.temperature,
            top_p=request.top_p,
            max_tokens=request.max_tokens,
            stop_sequences=request.stop,
            output_config=schema and {"format": {"type": "json_schema", "schema": schema}},
            tools=[
                given(name=tool.name, description=tool.description)
                | {"input_schema": {"type": "object"} | tool.parameters}
                for tool in request.tools
            ],
            tool_choice=choice and {"type": _CHOICES[choice]},
        )

    def _blocks(self, message: Message) -> list[Json]:
        if message.role == "tool":
            call_id = turns.fitting_id(message.tool_call_id)
            return [given(type="tool_result", tool_use_id=call_id, content=message.content)]
        text = [{"type": "text", "text": message.content}] if message.content.strip() else []
        calls: list[Json] = [
            {
                "type": "tool_use",
                "id": turns.fitting_id(call.id),
                "name": call.name,
                "input": turns.arguments_of(call),
            }
            for call in message.tool_calls
        ]
        return [*turns.thoughts_of(self.model.id, message), *text, *calls]

    def stream(self, http: Http, request: LlmRequest) -> Stream:
        body, endpoint = self.body(request), self.endpoint
        older = "vertex-2023-10-16" if self.on_vertex else "2023-06-01"
        version = self.version or (older if body.keys() & _SAMPLING else VERSION)
        if self.on_vertex:
            body["anthropic_version"] = version
        else:
            endpoint = replace(endpoint, headers={**endpoint.headers, "anthropic-version": version})
        return http.stream(endpoint, body, self.parser(self.model.id))
