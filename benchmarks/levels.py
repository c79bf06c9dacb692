"""Runs a number of streams at once, and searches for the highest number that is held."""

import asyncio
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import cycle

from benchmarks.interfaces import Ask
from benchmarks.mock_llm import WIDE_WORD
from benchmarks.processes import cpu_seconds, cpu_since, family, memory_of
from benchmarks.tally import Figures, Reader, Refused, Tally

_WARM_ANSWERS, _WARM_SECONDS = 5, 60
_LOOK_SECONDS = 0.25
# For the server to close the streams of a level that was cut short.
_RECOVERY_SECONDS = 1.5
_STRIDE = 1.25
_PADDING = "The river rises in the hills, and turns a mill on its way. "


class Users:
    def __init__(self, options: Namespace, ask: Ask) -> None:
        self._options, self._ask = options, ask
        self._questions = cycle(options.questions)
        self._word = WIDE_WORD if options.wide else ""
        self._padding = _PADDING * (options.prompt_kb * 1000 // len(_PADDING)) + self._word * 50
        self._steering = f"gap_ms={options.gap_ms}"
        self._steering += " react=1" * (options.service == "agent") + " wide=1" * options.wide

    async def warm_up(self) -> None:
        """An index may have to load, and a bus loses requests until its service subscribes."""
        tally, deadline = Tally(), time.monotonic() + _WARM_SECONDS
        while len(tally.seconds) < _WARM_ANSWERS > len(tally.failures):
            if time.monotonic() > deadline:
                raise SystemExit(f"no answers came in {_WARM_SECONDS} s")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._read_one(2, tally), 3)

    async def level(self, streams: int) -> Figures:
        options, tally, server = self._options, Tally(), family(self._options.pid)
        cpu, memory, began = cpu_seconds(server), [memory_of(server)], time.monotonic()
        users = asyncio.gather(*(self._user(n / streams, tally) for n in range(streams)))
        lost = False
        while not (users.done() or lost):
            await asyncio.wait([users], timeout=_LOOK_SECONDS)
            if options.memory:
                memory.append(memory_of(server))
            lost = options.search and tally.is_lost(streams * options.rounds, options.tokens)
        seconds, tokens = time.monotonic() - began, len(tally.delay_ms)
        spent = cpu_since(cpu, family(options.pid))
        if cut_short := users.cancel():
            await asyncio.gather(users, asyncio.sleep(_RECOVERY_SECONDS), return_exceptions=True)
        figures = tally.figures((options.tokens - 1) * options.gap_ms / 1000)
        return {
            "streams": streams,
            **figures,
            "held": figures["held"] and not lost,
            "cut_short": cut_short,
            "answers_per_s": round(len(tally.seconds) / seconds, 1),
            "tokens_per_s": round(tokens / seconds),
            "cpu_us_per_token": round(spent * 1e6 / tokens, 1) if spent and tokens else None,
            "memory_growth_kb": (max(memory) - memory[0]) // 1000 if options.memory else None,
        }

    async def _user(self, place: float, tally: Tally) -> None:
        options = self._options
        await asyncio.sleep(options.ramp_s * place)
        for _ in range(options.rounds):
            wait: float | None = options.pause_s
            while wait is not None:
                await asyncio.sleep(wait)
                wait = await self._read_one(options.tokens, tally)

    async def _read_one(self, tokens: int, tally: Tally) -> float | None:
        """After a refusal that is allowed, gives the seconds to wait."""
        question = f"{self._padding}{next(self._questions)} tokens={tokens} {self._steering}"
        reader = Reader(tally, self._word)
        try:
            async with asyncio.timeout(tokens * (2 * self._options.gap_ms + 1) / 1000 + 20):
                await self._ask(question, reader)
            reader.finish(tokens)
        except Exception as error:  # each interface has errors of its own
            if isinstance(error, Refused) and self._options.refusals_ok:
                tally.refusal_ms.append((time.monotonic() - reader.began) * 1000)
                return error.retry_after
            tally.failures.append(repr(error)[:200])
        return None


async def highest_held(
    holds: Callable[[int], Awaitable[bool]], streams: int, within: float, seconds: float
) -> int:
    """Strides up or down until one level holds and another fails, and then halves the gap.

    It ends once they are `within` that ratio, or when the time is up and no more than a stride
    lies between them.
    """
    held, failed, deadline = 0, 0, time.monotonic() + seconds
    while True:
        if await holds(streams):
            held = streams
        else:
            failed = streams
        if not failed:
            streams = max(round(held * _STRIDE), held + 1)
        elif not held:
            # If the time is up, the first guess was far off.
            streams = int(failed / (_STRIDE if time.monotonic() < deadline else 2))
        else:
            streams = (held + failed) // 2
        out_of_time = time.monotonic() > deadline and failed <= (held + 1) * _STRIDE
        if 0 < failed <= held * within or streams == held or (held and out_of_time):
            return held
