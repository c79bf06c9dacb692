"""The far end of most tests: a Chat Completions server that plays a script."""

import asyncio
import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiohttp import web

HANG = 3600.0
DROP = object()


def chunk(text=None, finish=None, **delta):
    choice = {"index": 0, "delta": {"content": text, **delta}, "finish_reason": finish}
    return event({"choices": [choice]})


def event(value):
    return b"data: %s\n\n" % json.dumps(value, ensure_ascii=False).encode()


def ending(finish="stop", usage=(3, 7)):
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return chunk(finish=finish) + event({"choices": [], "usage": counts}) + b"data: [DONE]\n\n"


@dataclass
class Script:
    """A str step is a token, bytes are sent as they are, a float is a pause, DROP breaks off."""

    steps: Iterable
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})


def answer(*tokens, gap=0.002, **how_it_ends):
    return Script([*(step for token in tokens for step in (token, gap)), ending(**how_it_ends)])


@dataclass
class Call:
    body: dict
    headers: dict
    bytes_sent: int = 0
    closed_at: float | None = None

    @property
    def prompt(self):
        return "\n".join(message["content"] or "" for message in self.body["messages"])


class Provider:
    """Runs in a thread, so that it serves sync tests, async tests and other processes alike."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.calls = []
        self.script = answer("Hello", ", ", "world")

    def play(self, script):
        """Answers every call with this script, or with `script(call)`."""
        self.script = script

    def settings(self, **model):
        return {
            "model": "openai:mock",
            "models": {"openai:mock": {"base_url": self.url, "retries": 0, **model}},
        }

    async def complete(self, request):
        call = Call(await request.json(), request.headers)
        self.calls.append(call)
        try:
            script = self.script(call) if callable(self.script) else self.script
            response = web.StreamResponse(status=script.status, headers=script.headers)
            await response.prepare(request)
            for step in script.steps:
                if step is DROP:
                    request.transport.abort()
                elif isinstance(step, float):
                    await asyncio.sleep(step)
                else:
                    data = chunk(step) if isinstance(step, str) else step
                    await response.write(data)
                    call.bytes_sent += len(data)
            return response
        except ConnectionError:
            return web.Response()
        finally:
            call.closed_at = time.monotonic()

    def __enter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self.complete)
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self.loop = asyncio.new_event_loop()
        self.loop.run_until_complete(self.runner.setup())
        self.loop.run_until_complete(web.TCPSite(self.runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}/v1"
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
