"""Holds a model to `tool_choice: required`, which some servers accept and then ignore."""

from contextlib import aclosing

from serve_app.errors import HeadwaterError
from serve_app.events import Done, ToolCall
from serve_app.service import Stream


async def requiring_a_call(events: Stream) -> Stream:
    """An answer that was cut short or filtered already says why it has no call."""
    called = False
    async with aclosing(events):
        async for event in events:
            called = called or isinstance(event, ToolCall)
            if isinstance(event, Done) and event.finish_reason == "stop" and not called:
                raise HeadwaterError("provider", "it called no tool, though tool_choice demands it")
            yield event
