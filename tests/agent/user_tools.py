import asyncio
import itertools
import threading
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import Field

from serve_app.agent.tools.tool import ToolContext

meeting = threading.Barrier(2, timeout=10)


def add(a: int, b: int = 1):
    """Adds two numbers."""
    return a + b


async def whoami(context: ToolContext):
    return {"workspace": context.caller.workspace, "collection": context.collection}


def weekday(day: date, json: bool = False):
    return f"{day:%A}"


Words = Annotated[str, Field(pattern=r"^(\p{L}+\s?)+$")]
PlainWords = Annotated[str, Field(pattern=r"^(\w+\s?)+$")]


def label(text: Words = "a", plain: PlainWords = "a", counts: dict[PlainWords, int] | None = None):
    return text


def meet(name: str):
    """Returns only if two calls run at once."""
    yield f"{name} waits, "
    meeting.wait()
    yield f"{name} leaves"


async def count():
    for number in itertools.count():
        yield f"{number} "


def fail(how: str):
    yield "Half"
    raise SystemExit(2) if how == "exit" else TimeoutError("the gauge is stuck")


async def wait(note: str):
    Path(note).write_text("started")
    try:
        await asyncio.Future()
    finally:
        Path(note).write_text("cancelled")


def greeter(greeting):
    return lambda name: f"{greeting}, {name}"


async def abandoned():
    future = asyncio.Future()
    future.cancel()
    await future
