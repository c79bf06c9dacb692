"""Events as the messages that clients of either release line read."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.events import (
    Done,
    Event,
    Failed,
    Progress,
    Reasoning,
    Result,
    Sources,
    Started,
    Text,
)
from serve_app.service import Reply, Stream, collect

Message = dict[str, Any]


class Writer:
    """Writes the messages of one call. Each has `end_of_stream`, which is true on the last."""

    error_type = "llm-error"

    def __init__(self) -> None:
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
        error = {
            "type": self.error_type,
            "message": failed.message,
            "code": failed.code,
            "retryable": failed.retryable,
        }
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
            case Progress():
                return self.text("") | {"progress": event.message}
            case Sources():
                self._sources = _sources(event)
                return self.text("") | self._sources
            case Result():
                self._result = event
            case Done():
                # The closing message repeats the sources: TrustGraph's clients look only there.
                return self.whole(Reply(result=self._result, done=event)) | self._sources
            case Failed():
                return self.failure(event)
        return None

    def whole(self, reply: Reply) -> Message:
        message = self.result(reply.value) if reply.result else self.text(reply.text)
        totals = msgspec.structs.asdict(reply.done)
        message |= {name: value for name, value in totals.items() if value is not None}
        if reply.reasoning:
            message["reasoning"] = reply.reasoning
        if reply.sources:
            message |= _sources(reply.sources)
        return message | self.closing()

    async def messages(self, events: Stream, streaming: bool) -> AsyncGenerator[Message, None]:
        if streaming:
            async with aclosing(events):
                async for event in events:
                    if message := self.write(event):
                        yield message
            return
        try:
            message = self.whole(await collect(events))
        except HeadwaterError as error:
            message = self.failure(error.event)
        yield message


class GatewayWriter(Writer):
    error_type = "gateway-error"


class PromptWriter(Writer):
    def text(self, text: str) -> Message:
        return {"text": text, "response": text, "end_of_stream": False, **self._model}

    def result(self, value: Any) -> Message:
        # Clients read `object` only where `text` is absent.
        encoded = msgspec.json.encode(value).decode()
        return {"object": encoded, "response": encoded}


class DocumentRagWriter(Writer):
    error_type = "document-rag-error"

    def text(self, text: str) -> Message:
        return {
            "response": text,
            "chunk": text,
            "message_type": "chunk",
            "end_of_stream": False,
            "end_of_session": False,
            **self._model,
        }

    def closing(self) -> Message:
        return {"end_of_stream": True, "end_of_session": True}


_WRITERS: dict[str, type[Writer]] = {
    "text-completion": Writer,
    "prompt": PromptWriter,
    "document-rag": DocumentRagWriter,
}


def writer_for(kind: str) -> Writer:
    return _WRITERS.get(kind, GatewayWriter)()


def _sources(event: Sources) -> Message:
    return {"sources": [msgspec.to_builtins(s) | {"uri": s.document_id} for s in event.sources]}
