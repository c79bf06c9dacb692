"""The real gateway and services on a real port, in a thread and without Ray."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import aclosing

import uvloop

from serve_app.gateway.app import Gateway
from serve_app.gateway.listener import bind, listening
from serve_app.wiring import in_process


class Server:
    def __init__(self, config, *services):
        self.config, self.services, self.down = config, services, []

    async def run(self, ready):
        async def down():
            return self.down

        try:
            async with in_process(self.config, *self.services) as services:
                app, bound = Gateway(self.config, services, down), bind("127.0.0.1", 0)
                self.url = f"http://127.0.0.1:{bound.getsockname()[1]}"
                self.loop, self.stop = asyncio.get_running_loop(), asyncio.Event()
                self.gateway = app
                async with aclosing(app), listening(app, bound, self.config.keep_alive, grace=1):
                    ready.set_result(None)
                    await self.stop.wait()
        except Exception as error:
            ready.set_exception(error)

    def __enter__(self):
        ready = Future()
        self.thread = threading.Thread(target=lambda: uvloop.run(self.run(ready)), daemon=True)
        self.thread.start()
        ready.result()
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self.stop.set)
        self.thread.join()
