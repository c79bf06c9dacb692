"""Ollama's own wire format. Its copy of Chat Completions cannot keep a prompt from being cut."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from serve_app.events import Reasoning, Text
from serve_app.llm.adapters.base import Adapter, as_function, given
from serve_app.llm.adapters.framing import Framing, Lines, Whole
from serve_app.llm.adapters.parsing import Call, ReplyParser
from serve_app.llm.adapters.turns import Json, arguments_of
from serve_app.llm.refusals import ProviderError
from serve_app.requests import LlmRequest


class _Call(Struct):
    function: Json
    id: Any = None


class _Message(Struct):
    content: str | None = None
    thinking: Any = None
    tool_calls: list[_Call] | None = None


class _Line(Struct):
    message: _Message | None = None
    done: Any = False
    done_reason: Any = None
    prompt_eval_count: Any = None
    eval_count: Any = None
    error: Any = None


class LineParser(ReplyParser[_Line]):
    wire_format = "Ollama's format"
    decoder = msgspec.json.Decoder(_Line)

    def framing_for(self, head: bytes) -> Framing:
        return Whole() if head.startswith((b"{\n", b"{\r", b"<")) else Lines()

    def take(self, message: _Line) -> None:
        if message.error:
            return self.fail(message.error)
        if said := message.message:
            self.emit(Reasoning, said.thinking)
            self.emit(Text, said.content)
            for call in said.tool_calls or ():
                self.calls.append(Call(call.id, call.function.get("name")))
                self.calls[-1].add(call.function.get("arguments"))
        if message.prompt_eval_count or message.eval_count:
            self.count({"in": message.prompt_eval_count, "out": message.eval_count}, ("in",), "out")
        if message.done is True:
            self.stop("stop")
            self.stop(message.done_reason)
            self.over = True
        return None


@dataclass(frozen=True)
class Ollama(Adapter):
    parser = LineParser

    def defaults(self) -> Json:
        """Left alone, Ollama picks a small window and silently drops what does not fit."""
        return {"options": {"num_ctx": self.model.window}, "truncate": False, "shift": False}

    def fields(self, request: LlmRequest) -> Json:
        if request.tools and request.tool_choice == "required":
            raise ProviderError("invalid-request", "Ollama has no tool_choice `required`")
        names: dict[str | None, str] = {}
        messages = []
        for message in request.conversation():
            names |= {call.id: call.name for call in message.tool_calls}
            calls = [
                {"function": {"name": call.name, "arguments": arguments_of(call)}}
                for call in message.tool_calls
            ]
            tool_name = names.get(message.tool_call_id)
            messages.append(
                given(
                    role=message.role,
                    content=message.content,
                    tool_calls=calls,
                    tool_name=tool_name,
                )
            )
        return given(
            model=self.model.name,
            messages=messages,
            stream=self.model.streaming,
            options=given(
                temperature=request.temperature,
                top_p=request.top_p,
                num_predict=request.max_tokens,
                stop=request.stop,
            ),
            format=request.json_schema,
            tools=[as_function(tool) for tool in request.tools if request.tool_choice != "none"],
        )
