"""The loop of one request: ask the model, run its calls, and ask again until it answers."""

from collections.abc import Sequence
from contextlib import aclosing

from msgspec.structs import replace

from serve_app.agent.acting import Actor
from serve_app.agent.asking import Asker
from serve_app.agent.reading.reader import Reader
from serve_app.agent.tools.tool import Tool, ToolContext
from serve_app.agent.tools.toolbox import Toolbox
from serve_app.agent.transcript import Exchange, Step
from serve_app.agent.usage import Usage
from serve_app.config import Config
from serve_app.events import CUT_SHORT, Done, Failed, Reasoning, Started, Text, ToolCall
from serve_app.requests import AgentRequest, Caller, PromptRequest
from serve_app.service import Service, Stream

_NO_STEP = Exchange(
    ToolCall("", "", ""), {}, "Error: the reply had neither a tool call nor an answer.", failed=True
)


async def run(
    config: Config,
    prompt: Service[PromptRequest],
    toolbox: Toolbox,
    request: AgentRequest,
    caller: Caller,
) -> Stream:
    """One generator, so that a token of the answer passes through no more."""
    asker, usage = Asker(config, request, await toolbox.context_of(caller)), Usage()
    context = ToolContext(caller, request.collection, request.model, request.temperature)
    actor = Actor(context, config.agent.tool_timeout, usage)
    tools = await toolbox.tools_of(caller, request.group)
    state = request.state or "undefined"
    steps: list[Step] = []
    model: str | None = None
    stopped_because: str | None = None
    gap: list[Text] = []  # parts the answer from what an earlier step said without a marker

    while True:
        offered = _offered(tools, state)
        question, reader = await asker.ask(offered, steps, final=bool(stopped_because))
        done = Done()
        async with aclosing(prompt(question, caller)) as events:
            async for event in events:
                if type(event) is Text:
                    if reader.passes(event.text):
                        yield event
                        continue
                    for piece in reader.feed(event.text):
                        if gap and type(piece) is Text:
                            yield gap.pop()
                        yield piece
                    if reader.cut:
                        break
                elif isinstance(event, Reasoning):
                    for piece in reader.reason(event.text):
                        yield piece
                elif isinstance(event, ToolCall):
                    reader.calls.append(event)
                elif isinstance(event, Started) and event.model != model:
                    model = event.model
                    yield event
                elif isinstance(event, Done):
                    done = event
                elif isinstance(event, Failed):
                    for piece in [*reader.break_off(), *actor.bibliography.events(), event]:
                        yield piece
                    return
        for piece in reader.finish():
            if gap and type(piece) is Text:
                yield gap.pop()
            yield piece
        usage.add(done)
        if reader.answer_began:
            gap = [Text("\n\n")]
        # A call that was cut short may still parse, and mean something else.
        broken_off = done.finish_reason in CUT_SHORT
        if stopped_because or broken_off or (reader.answer_began and not reader.calls):
            break

        thought = "".join(reader.thought).strip()
        if not reader.calls:
            if steps and steps[-1].exchanges == [_NO_STEP]:
                stopped_because = "the model gave neither a tool call nor an answer"
            steps.append(Step(thought, [_NO_STEP]))
        elif attempts := actor.prepare(_with_ids(reader.calls, len(steps)), offered):
            tokens_each = asker.room_for_observation(offered, len(attempts))
            async with aclosing(actor.act(attempts, tokens_each)) as pieces:
                async for piece in pieces:
                    yield piece
            steps.append(Step(thought, [attempt.exchange for attempt in attempts]))
            for attempt in attempts:
                if attempt.tool and not attempt.exchange.failed:
                    state = attempt.tool.settings.state or state
        else:
            stopped_because = "the model repeated a tool call"
        if not stopped_because and len(steps) >= config.agent.max_steps:
            stopped_because = f"it reached its step limit of {len(steps)}"

    finish = "stop" if done.finish_reason == "tool_calls" else done.finish_reason
    if stopped_because:
        if not broken_off:  # the note tells of the stop, but only this tells of a cut
            finish = "step_limit"
        note = f"(The agent stopped early because {stopped_because}. The answer may be incomplete.)"
        found = "" if reader.answer_began else _stand_in(reader, steps)
        yield Text("".join(text.text for text in gap) + found + note)
    for sources in actor.bibliography.events():
        yield sources
    yield Done(finish, model, usage.in_token, usage.out_token)


def _offered(tools: Sequence[Tool], state: str) -> dict[str, Tool]:
    offered: dict[str, Tool] = {}
    for tool in tools:
        if tool.settings.applies_in(state):
            offered.setdefault(tool.name, tool)
    return offered


def _with_ids(calls: list[ToolCall], step: int) -> list[ToolCall]:
    """Mistral takes only ids of nine letters and digits."""
    return [replace(call, id=call.id or f"c{step:04}{n:04}") for n, call in enumerate(calls)]


def _stand_in(reader: Reader, steps: list[Step]) -> str:
    """For the answer of a model that marks none even when told to. Its thought often has it."""
    if not reader.calls and (thought := "".join(reader.thought).strip()):
        return f"{thought}\n\n"
    found = [each.observation for step in steps for each in step.exchanges if not each.failed]
    return f"The last tool result was: {found[-1]}\n\n" if found else ""
