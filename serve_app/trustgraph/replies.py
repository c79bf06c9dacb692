"""Events as the messages that clients of either release line read."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.events import (
    Action,
    Done,
    Ending,
    Event,
    Failed,
    Observation,
    Progress,
    Reasoning,
    Result,
    Sources,
    Started,
    Text,
    Thought,
    ToolCall,
)
from serve_app.service import Reply, Stream, collect

Message = dict[str, Any]


class Writer:
    """Writes the messages of one call. Each has `end_of_stream`, which is true on the last."""

    has_steps = False

    def __init__(self, error_type: str = "gateway-error") -> None:
        self._error_type = error_type
        self._model: Message = {}
        self._result: Result | None = None
        self._sources: Message = {}

    def text(self, text: str) -> Message:
        return {"response": text, "end_of_stream": False, **self._model}

    def result(self, value: Any) -> Message:
        return self.text("") | {"result": value}

    def closing(self) -> Message:
        return {"end_of_stream": True}

    def failure(self, failed: Failed) -> Message:
        error: Message = {
            "type": self._error_type,
            "message": failed.message,
            "code": failed.code,
            "retryable": failed.retryable,
        }
        if failed.retry_after is not None:
            error["retry_after"] = failed.retry_after
        return {"error": error} | self.closing()

    def write(self, event: Event) -> Message | None:
        """The message for an event, unless it only adds to a later one."""
        match event:
            case Text():
                return self.text(event.text)
            case Started():
                self._model = {"model": event.model}
            case Reasoning():
                return self.text("") | {"reasoning": event.text}
            case ToolCall():
                return self.text("") | _tool_calls([event])
            case Progress():
                return self.text("") | {"progress": event.message}
            case Sources():
                self._sources = _sources(event)
                return self.text("") | self._sources
            case Result():
                self._result = event
            case Done():
                # It repeats the sources, since TrustGraph's clients look only here.
                return self._last(Reply(result=self._result, done=event)) | self._sources
            case Failed():
                return self.failure(event)
        return None

    def whole(self, reply: Reply) -> Message:
        """The one message of a call that does not stream."""
        return self._last(reply)

    def _last(self, reply: Reply) -> Message:
        message = self.result(reply.value) if reply.result else self.text(reply.text)
        totals = msgspec.structs.asdict(reply.done)
        message |= {name: value for name, value in totals.items() if value is not None}
        if reply.reasoning:
            message["reasoning"] = reply.reasoning
        if reply.tool_calls:
            message |= _tool_calls(reply.tool_calls)
        if reply.sources:
            message |= _sources(reply.sources)
        return message | self.closing()

    async def messages(self, events: Stream, streaming: bool) -> AsyncGenerator[Message, None]:
        if streaming:
            async with aclosing(events):
                async for event in events:
                    if type(event) is Started and event.whole and not self.has_steps:
                        break
                    if message := self.write(event):
                        yield message
                else:
                    return
                # The model cannot stream, so its answer is one last message.
                yield self._sources | await self._collected(events)
            return
        yield await self._collected(events)

    async def _collected(self, events: Stream) -> Message:
        try:
            return self.whole(await collect(events))
        except HeadwaterError as error:
            return self.failure(error.event)


class PromptWriter(Writer):
    def text(self, text: str) -> Message:
        return {"text": text, "response": text, "end_of_stream": False, **self._model}

    def result(self, value: Any) -> Message:
        # Clients read `object` only where `text` is absent.
        encoded = msgspec.json.encode(value).decode()
        return {"object": encoded, "response": encoded}


class RagWriter(Writer):
    def __init__(self, error_type: str) -> None:
        super().__init__(error_type)
        self._sequence = count()

    def text(self, text: str) -> Message:
        return {
            "response": text,
            "chunk": text,
            "message_type": "chunk",
            "sequence": next(self._sequence),
            "end_of_stream": False,
            "end_of_session": False,
            **self._model,
        }

    def closing(self) -> Message:
        return {"end_of_stream": True, "end_of_session": True}

    def failure(self, failed: Failed) -> Message:
        return super().failure(failed) | {"sequence": next(self._sequence)}


class AgentWriter(Writer):
    has_steps = True

    def text(self, text: str) -> Message:
        return {**_agent_chunk("answer", text, False), "response": text, **self._model}

    def closing(self) -> Message:
        return {"end_of_message": True, "end_of_dialog": True, "end_of_stream": True}

    def failure(self, failed: Failed) -> Message:
        return _agent_chunk("error", failed.message, True) | super().failure(failed)

    def write(self, event: Event) -> Message | None:
        match event:
            case Text():
                return self.text(event.text)
            case Thought():
                return _agent_chunk("thought", event.text, event.last)
            case Action():
                return _agent_chunk("action", event.tool, True) | {"arguments": event.arguments}
            case Observation():
                return _agent_chunk("observation", event.text, event.last)
        # Anything else would be an empty answer chunk, which clients show as the answer's start.
        message = super().write(event)
        return message if isinstance(event, Ending) else None

    def whole(self, reply: Reply) -> Message:
        return super().whole(reply) | {"answer": reply.text}


def _agent_chunk(kind: str, content: str, last: bool) -> Message:
    return {
        "chunk_type": kind,
        "message_type": kind,
        "content": content,
        "end_of_message": last,
        "end_of_dialog": False,
        "end_of_stream": False,
    }


def _tool_calls(calls: list[ToolCall]) -> Message:
    """In the form that a later request's `messages` take."""
    fields = map(msgspec.structs.asdict, calls)
    return {"tool_calls": [{k: v for k, v in call.items() if v is not None} for call in fields]}


def _sources(event: Sources) -> Message:
    message: Message = msgspec.to_builtins(event)
    del message["type"]
    return message | {"sources": [s | {"uri": s["document_id"]} for s in message["sources"]]}
