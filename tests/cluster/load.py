"""Slow streams that are checked token by token, and kept open in a steady number."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import aiohttp

from tests.support import wire
from tests.support.provider import Script, answer, ending

GAP = 0.5
_numbers = count()
over_sse = partial(wire.over_sse, timeout=aiohttp.ClientTimeout())


def tokens_of(name, length):
    return [f"{name}.{n} " for n in range(length)]


class Model:
    """Answers `VERB NAME LENGTH` with that many tokens, and echoes any other prompt.

    `say` is slow. `hold` sends nothing until it is released, and `linger` does not end till then.
    """

    def __init__(self):
        self.released = False

    def __call__(self, call):
        match call.prompt.split()[-3:]:
            case ["say", name, length]:
                return answer(*tokens_of(name, int(length)), gap=GAP)
            case ["hold", name, length]:
                return Script(self._held([], tokens_of(name, int(length))))
            case ["linger", name, length]:
                return Script(self._held(tokens_of(name, int(length)), []))
        return answer(call.prompt)

    def _held(self, before, after):
        for token in before:
            yield from (token, GAP)
        while not self.released:
            yield GAP
        yield from (*after, ending())


async def over_socket(url, kind, body):
    async with aiohttp.ClientSession() as http, http.ws_connect(f"{url}/api/v1/socket") as socket:
        await socket.send_json({"id": "a", "service": kind, "flow": "default", "request": body})
        async for frame in socket:
            yield (message := frame.json()["response"])
            if message["end_of_stream"]:
                return
        raise ConnectionError(f"the socket closed with {socket.close_code}")


@dataclass
class Stream:
    length: int
    verb: str = "say"
    name: str = field(default_factory=lambda: f"s{next(_numbers)}")
    text: str = ""
    error: object = None
    ended_at: float | None = None

    @property
    def question(self):
        return f"{self.verb} {self.name} {self.length}"

    async def run(self, url, over=over_sse):
        body = {"id": "question", "variables": {"question": self.question}, "streaming": True}
        messages = []
        try:
            async for message in over(url, "prompt", body):
                messages.append(message)
                self.text += message.get("response", "")
        except (aiohttp.ClientError, ConnectionError) as error:
            self.error = error
        else:
            assert [m["end_of_stream"] for m in messages] == [False] * (len(messages) - 1) + [True]
            self.error = messages[-1].get("error")
        self.ended_at = time.monotonic()
        whole = "".join(tokens_of(self.name, self.length))
        assert whole.startswith(self.text) if self.error else self.text == whole
        return self


class Load:
    def __init__(self, url):
        self.url, self.streams, self._callers, self._wanted = url, [], {}, 0

    def keep_open(self, wanted):
        self._wanted = wanted
        for number in range(wanted):
            if number in self._callers and self._callers[number].done():
                self._callers.pop(number).result()
            if number not in self._callers:
                self._callers[number] = asyncio.create_task(self._call_again_and_again(number))

    async def finish(self):
        self._wanted = 0
        await asyncio.gather(*self._callers.values())

    @property
    def open(self):
        return [stream for stream in self.streams if not stream.ended_at]

    @property
    def failed(self):
        return [stream for stream in self.streams if stream.error]

    async def _call_again_and_again(self, number):
        while number < self._wanted:
            self.streams.append(stream := Stream(length=20 + number % 20))
            await stream.run(self.url, over_socket if number % 2 else over_sse)
            if stream.error:
                await asyncio.sleep(1)
