"""Bedrock's Converse and ConverseStream wire formats."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from serve_app.events import Text
from serve_app.llm.adapters import turns
from serve_app.llm.adapters.aws_frames import AwsFrames
from serve_app.llm.adapters.base import Adapter, given
from serve_app.llm.adapters.blocks import BlockParser, Thought
from serve_app.llm.adapters.framing import Framing, Whole
from serve_app.llm.adapters.schemas import enforced_or_asked
from serve_app.llm.adapters.turns import Json
from serve_app.requests import LlmRequest, Message

_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


class _Block(Struct, rename="camel"):
    """A content block, or a piece of one."""

    text: str | None = None
    tool_use: Json | None = None
    reasoning_content: Any = None


class _Piece(Struct, rename="camel"):
    content_block_index: Any = None
    delta: _Block | None = None
    start: _Block | None = None


class _Message(Struct):
    content: list[_Block] = []


class _Output(Struct):
    message: _Message | None = None


class _Event(Struct, rename="camel"):
    """An event of a stream, or a whole reply."""

    content_block_delta: _Piece | None = None
    content_block_start: _Piece | None = None
    message_stop: Json | None = None
    metadata: Any = None
    output: _Output | None = None
    stop_reason: Any = None
    usage: Any = None
    error: Any = None
    message: Any = None


class FrameParser(BlockParser[_Event]):
    wire_format = "Converse"
    decoder = msgspec.json.Decoder(_Event)

    def framing_for(self, head: bytes) -> Framing:
        return Whole() if head[:1] in b"{[<" else AwsFrames()

    def take(self, message: _Event) -> None:
        if piece := message.content_block_delta or message.content_block_start:
            if block := piece.delta or piece.start:
                self._take_block(piece.content_block_index, block)
        elif message.message_stop:
            self.stop(message.message_stop.get("stopReason"))
        elif isinstance(message.metadata, dict):
            self.count(message.metadata.get("usage"), _INPUTS, "outputTokens")
            self.over = bool(self.finish)
        elif message.output:
            for index, block in enumerate((message.output.message or _Message()).content):
                self._take_block(index, block)
            self.count(message.usage, _INPUTS, "outputTokens")
            self.stop(message.stop_reason or "stop")
        elif message.error or message.message:
            self.fail(message.error or message.message)

    def _take_block(self, index: Any, block: _Block) -> None:
        if isinstance(thought := block.reasoning_content, dict):
            signed = inner if isinstance(inner := thought.get("reasoningText"), dict) else thought
            redacted = thought.get("redactedContent")
            self.think(index, signed.get("text"), signed.get("signature"), redacted)
        self.emit(Text, block.text)
        if use := block.tool_use:
            if use.get("name") and use.get("type") != "server_tool_use":
                self.begin_call(index, use.get("toolUseId"), use["name"])
            self.add_arguments(index, use.get("input"))

    def block_of(self, thought: Thought) -> Json:
        signed = {"text": "".join(thought.pieces), "signature": thought.signature}
        kept = given(redactedContent=thought.redacted) or {"reasoningText": signed}
        return {"reasoningContent": kept}


@dataclass(frozen=True)
class Converse(Adapter):
    parser = FrameParser

    def fields(self, request: LlmRequest) -> Json:
        conversation = request.conversation()
        schema, asking = enforced_or_asked(request.json_schema)
        structure = {"jsonSchema": {"name": "answer", "schema": json.dumps(schema)}}
        # The format has no way to forbid tools but to leave them out.
        tools = [
            given(name=tool.name, description=tool.description)
            | {"inputSchema": {"json": {"type": "object"} | tool.parameters}}
            for tool in request.tools
            if request.tool_choice != "none"
        ]
        return given(
            system=[{"text": text} for text in turns.system_texts(conversation) + asking],
            messages=turns.alternating(conversation, self._blocks if tools else _as_text),
            inferenceConfig=given(
                temperature=request.temperature,
                topP=request.top_p,
                maxTokens=request.max_tokens,
                stopSequences=request.stop,
            ),
            outputConfig=schema and {"textFormat": {"type": "json_schema", "structure": structure}},
            toolConfig=tools
            and given(
                tools=[{"toolSpec": tool} for tool in tools],
                toolChoice={"any": {}} if request.tool_choice == "required" else None,
            ),
        )

    def _blocks(self, message: Message) -> list[Json]:
        if message.role == "tool":
            call_id = turns.fitting_id(message.tool_call_id)
            content = _text(message.content) or _text("(no output)")
            return [{"toolResult": {"toolUseId": call_id, "content": content}}]
        calls = [
            {"toolUseId": turns.fitting_id(c.id), "name": c.name, "input": turns.arguments_of(c)}
            for c in message.tool_calls
        ]
        thoughts = turns.thoughts_of(self.model.id, message)
        return [*thoughts, *_text(message.content), *({"toolUse": call} for call in calls)]


def _text(text: str) -> list[Json]:
    return [{"text": text}] if text.strip() else []


def _as_text(message: Message) -> list[Json]:
    """Past calls and their results are refused in a request that offers no tools."""
    if message.role == "tool":
        return _text(f"The tool returned: {message.content}")
    calls = [{"text": f"I called {c.name} with {c.arguments}"} for c in message.tool_calls]
    return _text(message.content) + calls
