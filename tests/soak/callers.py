"""Callers who follow the plans, over SSE and shared sockets, and check all that they read."""

import asyncio
import json
import time
from collections import Counter
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import count

import aiohttp

from tests.soak.plans import FAULTS, Plan

SSE_CALLERS, SOCKETS, CALLS_ON_A_SOCKET = 24, 6, 4
STALL_SECONDS = 3
# Far more than a replica needs to come back. A stream that is silent for longer has hung.
HUNG_SECONDS = 90
_CUT = (aiohttp.ClientError, ConnectionError)


@dataclass
class Outage:
    service: str
    began: float
    ended: float = float("inf")


class Socket:
    """Many calls. A frame after a call's ending, or for no call at all, is a fault."""

    def __init__(self, socket):
        self._socket, self._open, self.strays = socket, {}, []
        self.reading = asyncio.create_task(self._read())

    async def _read(self):
        with suppress(*_CUT):
            async for frame in self._socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    break
                reply = frame.json()
                if reply["id"] not in self._open:
                    self.strays.append(reply)
                    continue
                self._open[reply["id"]].put_nowait(reply["response"])
                if reply["complete"]:
                    del self._open[reply["id"]]
        for messages in self._open.values():
            messages.put_nowait(None)

    async def call(self, plan):
        if self.reading.done():
            raise ConnectionError("the socket has closed")
        name = str(plan.number)
        messages = self._open[name] = asyncio.Queue()
        try:
            frame = {"id": name, "service": plan.service, "request": plan.request}
            await self._socket.send_json(frame)
            while message := await messages.get():
                yield message
                if message["end_of_stream"]:
                    return
            raise ConnectionError("the socket has closed")
        finally:
            if name in self._open and not self.reading.done():
                await self._socket.send_json({"id": name, "type": "cancel"})


class Callers:
    def __init__(self, url, keys):
        self._url, self._keys, self._numbers = url, keys, count()
        self.outages, self.seen, self.faults = [], Counter(), []

    async def run(self, until):
        """Returns once that awaitable is done and every stream has ended."""
        self._until = asyncio.ensure_future(until)
        async with asyncio.TaskGroup() as group:
            for n in range(SSE_CALLERS + SOCKETS):
                caller = self._over_sse if n < SSE_CALLERS else self._over_sockets
                group.create_task(caller(self._keys[n % len(self._keys)]))
        await self._until

    async def _over_sse(self, key):
        async def call(plan):
            async with http.post(f"{self._url}/api/v1/{plan.service}", json=plan.request) as reply:
                if reply.content_type == "application/json":
                    yield await reply.json()
                    return
                async for line in reply.content:
                    if line.startswith(b"data:"):
                        yield json.loads(line[5:])

        patient = aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(headers=key, timeout=patient, read_bufsize=2**19) as http:
            while not self._until.done():
                await self._follow(Plan.numbered(next(self._numbers)), call)

    async def _over_sockets(self, key):
        async def some_calls(socket):
            for _ in range(10):
                if not (self._until.done() or socket.reading.done()):
                    await self._follow(Plan.numbered(next(self._numbers)), socket.call)

        async with aiohttp.ClientSession(headers=key) as http:
            while not self._until.done():
                began = time.monotonic()
                try:
                    async with http.ws_connect(f"{self._url}/api/v1/socket") as connection:
                        socket = Socket(connection)
                        await asyncio.gather(*map(some_calls, [socket] * CALLS_ON_A_SOCKET))
                    await socket.reading
                    self.faults += (f"a stray frame: {frame}" for frame in socket.strays)
                except _CUT as error:
                    if "gateway" not in self._killed_since(began):
                        self.faults.append(f"a socket failed: {error!r}")
                    await asyncio.sleep(0.5)

    async def _follow(self, plan, call):
        began, messages = time.monotonic(), []
        try:
            has_left = await _read(plan, call(plan), messages)
            outcome = self._outcome(plan, messages, has_left, self._killed_since(began))
        except TimeoutError:
            outcome = "FAULT: it hung"
        except _CUT as error:
            is_excused = "gateway" in self._killed_since(began)
            outcome = "cut with the gateway" if is_excused else f"FAULT: {error!r}"
            await asyncio.sleep(0.5)
        if not "".join(plan.tokens).startswith(_text(messages)):
            outcome = f"FAULT: not its own tokens in order: {_text(messages)[:300]}"
        if outcome.startswith("FAULT"):
            self.faults.append(f"{plan}: {outcome}")
        else:
            self.seen[plan.service, outcome] += 1
            self.seen["any", plan.habit] += 1

    def _outcome(self, plan, messages, has_left, killed):
        endings = [n for n, m in enumerate(messages) if m["end_of_stream"] or "error" in m]
        if has_left and not endings:
            return "left"
        if endings != [len(messages) - 1] or not messages[-1]["end_of_stream"]:
            return f"FAULT: it has endings at {endings} of {len(messages)} messages"
        error = messages[-1].get("error", {})
        if error.get("code") == "unavailable" and killed:
            return "lost with a replica"
        if error.get("code") != FAULTS[plan.fault][1]:
            return f"FAULT: it ended with {messages[-1]}"
        if error:
            return "failed with the provider"
        return "whole" if _text(messages) == "".join(plan.tokens) else "FAULT: tokens are missing"

    def _killed_since(self, began):
        return {outage.service for outage in self.outages if outage.ended > began}


async def _read(plan, stream, messages):
    """Says whether the reader left."""
    is_hasty, pieces = plan.habit == "leaves at once", 0
    patience = plan.number % 30 / 1000 if is_hasty else HUNG_SECONDS
    try:
        async with aclosing(stream), asyncio.timeout(patience) as timeout:
            async for message in stream:
                messages.append(message)
                if not is_hasty:
                    timeout.reschedule(asyncio.get_running_loop().time() + HUNG_SECONDS)
                if not message.get("response"):
                    continue
                pieces += 1
                if plan.habit.startswith("stalls") and pieces == 1:
                    await asyncio.sleep(STALL_SECONDS)
                if plan.habit.endswith(("midway", ", leaves")) and pieces > plan.number % 10:
                    return True
    except TimeoutError:
        if not is_hasty:
            raise
        return True
    return False


def _text(messages):
    return "".join(message.get("response", "") for message in messages)
