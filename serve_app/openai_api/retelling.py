"""The events of the RAG services and the agent, as those that a plain model would give."""

from contextlib import aclosing

from serve_app.events import Action, Done, Observation, Progress, Reasoning, Sources, Text, Thought
from serve_app.gateway.responses import encode
from serve_app.openai_api.footer import footer
from serve_app.service import Stream


async def retold(events: Stream) -> Stream:
    """Steps are reasoning, and sources come last, so a model's refusal still has its status."""
    answer: list[str] = []
    found = None
    async with aclosing(events):
        async for event in events:
            if type(event) is Text:
                answer.append(event.text)
                yield event
            elif isinstance(event, Thought | Observation):
                yield Reasoning(event.text + "\n\n" if event.last else event.text)
            elif isinstance(event, Action):
                yield Reasoning(f"Calling {event.tool} {encode(event.arguments).decode()}\n\n")
            elif isinstance(event, Sources):
                found = event
            elif not isinstance(event, Progress):
                if isinstance(event, Done) and found and found.sources:
                    yield Text(footer(found.sources, "".join(answer)))
                    yield found
                yield event
