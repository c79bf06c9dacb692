"""What every service is: a call that streams events and ends exactly once."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from serve_app.errors import HeadwaterError, failure_of
from serve_app.events import (
    Done,
    Ending,
    Event,
    Failed,
    Reasoning,
    Result,
    Sources,
    Text,
    Thought,
    ToolCall,
)
from serve_app.requests import Caller

if TYPE_CHECKING:
    from serve_app.observability.watch import Watcher

RequestT = TypeVar("RequestT")
Stream = AsyncGenerator[Event, None]
Service = Callable[[RequestT, Caller], Stream]

TOKENS = frozenset((Text, Reasoning, Thought, ToolCall))


def ending_once(service: Service[RequestT], watcher: "Watcher | None" = None) -> Service[RequestT]:
    """Lets a service raise: its callers see one ending, whatever it does.

    The watcher is told here, because a generator of its own would cost each token.
    """

    async def stream(request: RequestT, caller: Caller) -> Stream:
        watch, ending = watcher and watcher(request, caller), None
        try:
            async with aclosing(service(request, watch.caller if watch else caller)) as events:
                async for event in events:
                    if type(event) in TOKENS:
                        if watch:
                            watch.token()
                    elif isinstance(event, Ending):
                        ending = event
                        break
                    yield event
                else:
                    raise RuntimeError("the service stopped without an ending")
        except Exception as error:
            ending = failure_of(error, caller.request_id)
        finally:
            if watch:
                watch.end(ending)
        yield ending

    return stream


@dataclass
class Reply:
    """A whole stream."""

    text: str = ""
    reasoning: str = ""
    sources: Sources | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    result: Result | None = None
    done: Done = field(default_factory=Done)

    @property
    def value(self) -> Any:
        return self.result and self.result.value


async def collect(stream: Stream) -> Reply:
    """Reads a stream to its end. A failed one raises `HeadwaterError`."""
    reply, text, reasoning = Reply(), [], []
    async with aclosing(stream):
        async for event in stream:
            match event:
                case Text():
                    text.append(event.text)
                case Reasoning():
                    reasoning.append(event.text)
                case Sources():
                    reply.sources = event
                case ToolCall():
                    reply.tool_calls.append(event)
                case Result():
                    reply.result = event
                case Done():
                    reply.done = event
                case Failed():
                    raise HeadwaterError.of(event)
    reply.text, reply.reasoning = "".join(text), "".join(reasoning)
    return reply
