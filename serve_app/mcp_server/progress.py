"""Tells a client how its call is going. MCP cannot stream a tool's result."""

import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from itertools import count

from serve_app.events import Action, Observation, Progress, Reasoning, Sources, Text, Thought
from serve_app.service import Stream

# Hosts put off their timeout at each notification, so a long answer goes on sending them.
REPEAT_SECONDS = 1.0
_WRITING = {Text: "answering", Reasoning: "reasoning", Thought: "thinking", Observation: "reading"}

Report = Callable[[float, None, str], Awaitable[None]]


async def reported(events: Stream, report: Report) -> Stream:
    """The same events. `report` takes the step's number, the unknown total, and words."""
    steps, due, last = count(1), 0.0, None
    async with aclosing(events):
        async for event in events:
            words = None
            if writing := _WRITING.get(type(event)):
                if type(event) is not last or time.monotonic() >= due:
                    words = writing
            elif isinstance(event, Progress):
                words = event.message
            elif isinstance(event, Sources):
                words = f"passages found: {len(event.sources)}"
            elif isinstance(event, Action):
                words = f"calling {event.tool}"
            if words:
                await report(next(steps), None, words)
                due, last = time.monotonic() + REPEAT_SECONDS, type(event)
            yield event
