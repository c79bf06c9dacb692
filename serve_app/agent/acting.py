"""Runs the calls of a step side by side, and streams each one's output after its action."""

import asyncio
import json
import logging
from collections import defaultdict
from contextlib import aclosing

from serve_app.agent.arguments import read_arguments
from serve_app.agent.citations import Bibliography, Renumbering
from serve_app.agent.text import encodable
from serve_app.agent.tools.tool import Tool, ToolContext, ToolError, as_text
from serve_app.agent.transcript import Exchange
from serve_app.agent.usage import Usage
from serve_app.errors import HeadwaterError
from serve_app.events import (
    CUT_SHORT,
    Action,
    Done,
    Failed,
    Observation,
    Result,
    Sources,
    Started,
    Text,
    ToolCall,
)
from serve_app.service import Stream
from serve_app.tokens import CUT_NOTE, estimate_tokens, start_within

MAX_CALLS_IN_A_STEP = 16
MAX_TRIES_OF_A_CALL = 2
MAX_ERROR_CHARACTERS = 600

logger = logging.getLogger(__name__)


class Attempt:
    """One call. Its output is bounded, so the tool never waits for the caller to read it."""

    def __init__(self, call: ToolCall, tools: dict[str, Tool]) -> None:
        self.exchange = Exchange(call)
        self.tool = tools.get(call.name)
        self.refusal: str | None = None
        self.output: asyncio.Queue[str | Sources | None] = asyncio.Queue()
        self._wrote = False
        written = call.arguments
        try:
            self.exchange.arguments = read_arguments(call.arguments, self.tool)
            written = json.dumps(self.exchange.arguments, sort_keys=True)
            if self.tool:
                self.tool.check(self.exchange.arguments)
        except ToolError as error:
            self.refusal = str(error)
        if not self.tool:
            known = ", ".join(tools) or "none"
            self.refusal = f"there is no tool {call.name!r}; the tools are: {known}"
        self.signature = (call.name, written, self.tool is not None)

    async def run(self, context: ToolContext, seconds: float, tokens: int, usage: Usage) -> None:
        try:
            if self.refusal or not self.tool:
                raise ToolError(self.refusal)
            seconds = self.tool.settings.timeout or seconds
            async with asyncio.timeout(seconds) as timeout:
                await self._read(self.tool.run(self.exchange.arguments, context), tokens, usage)
            if not self._wrote:
                self.output.put_nowait("(no output)")
        except (ToolError, HeadwaterError) as error:
            self._fail(str(error))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A tool that awaits something cancelled has failed, though nobody cancelled the call.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            if isinstance(error, TimeoutError) and timeout.expired():
                self._fail(f"the tool did not finish within {seconds:g} s")
            else:
                name, request = self.exchange.call.name, context.caller.request_id
                logger.warning("tool %s failed in request %s", name, request, exc_info=True)
                self._fail(f"{type(error).__name__}: {error}")
        finally:
            self.output.put_nowait(None)

    async def _read(self, events: Stream, tokens: int, usage: Usage) -> None:
        spent = None
        try:
            async with aclosing(events):
                async for event in events:
                    match event:
                        case Text() | Result():
                            text = event.text if isinstance(event, Text) else as_text(event.value)
                            start = start_within(encodable(text[: 3 * tokens + 1]), tokens)
                            self._write(start)
                            if len(start) < len(text):
                                self._write(CUT_NOTE)
                                return
                            tokens -= estimate_tokens(start)
                        case Sources():
                            self.output.put_nowait(event)
                        case Started():
                            spent = Done()  # unknown, unless the model gets to its end
                        case Done():
                            spent = event
                            if event.finish_reason in CUT_SHORT:
                                self._write(f"\n[The model broke off: {event.finish_reason}.]")
                        case Failed():
                            raise HeadwaterError.of(event)
        finally:
            if spent:
                usage.add(spent)

    def _write(self, text: str) -> None:
        if text:
            self._wrote = True
            self.output.put_nowait(text)

    def _fail(self, cause: str) -> None:
        self.exchange.failed = True
        self._write("\n" * self._wrote + f"Error: {encodable(cause[:MAX_ERROR_CHARACTERS])}")


class Actor:
    """Makes the calls of one run, and keeps their sources."""

    def __init__(self, context: ToolContext, seconds: float, usage: Usage) -> None:
        self.bibliography = Bibliography()
        self._context, self._seconds, self._usage = context, seconds, usage
        self._tries: defaultdict[object, list[Exchange]] = defaultdict(list)

    def prepare(self, calls: list[ToolCall], tools: dict[str, Tool]) -> list[Attempt]:
        """Nothing, if every one of the calls is a repeat."""
        attempts = [Attempt(call, tools) for call in calls]
        if all(map(self._is_repeat, attempts)):
            return []
        for position, attempt in enumerate(attempts):
            if self._is_repeat(attempt):
                attempt.refusal = "this call was made already"
            elif position >= MAX_CALLS_IN_A_STEP:
                attempt.refusal = f"one step can make at most {MAX_CALLS_IN_A_STEP} calls"
            else:
                self._tries[attempt.signature].append(attempt.exchange)
        return attempts

    def _is_repeat(self, attempt: Attempt) -> bool:
        """A call that failed may be tried again, since the cause may have passed."""
        tries = self._tries[attempt.signature]
        return len(tries) >= MAX_TRIES_OF_A_CALL or not all(each.failed for each in tries)

    async def act(self, attempts: list[Attempt], tokens_each: int) -> Stream:
        tasks: list[asyncio.Task[None]] = []
        try:
            for attempt in attempts:
                yield Action(attempt.exchange.call.name, attempt.exchange.arguments)
                # All start together, but only once the caller knows that the run has acted.
                tasks = tasks or [
                    asyncio.create_task(
                        each.run(self._context, self._seconds, tokens_each, self._usage)
                    )
                    for each in attempts
                ]
                pieces, renumbering = [], None
                while (piece := await attempt.output.get()) is not None:
                    if isinstance(piece, Sources):
                        renumbering = Renumbering(self.bibliography.add(piece))
                    elif text := renumbering.feed(piece) if renumbering else piece:
                        pieces.append(text)
                        yield Observation(text)
                rest = renumbering.feed("", last=True) if renumbering else ""
                attempt.exchange.observation = "".join(pieces) + rest
                yield Observation(rest, last=True)
        finally:
            for task in tasks:
                task.cancel()
