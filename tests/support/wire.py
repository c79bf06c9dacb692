"""Each way of calling the gateway, as an async generator of its messages."""

import asyncio
import json
import time

import aiohttp


async def over_sse(url, kind, body, **options):
    async with (
        aiohttp.ClientSession(read_bufsize=2**20) as http,
        http.post(f"{url}/api/v1/{kind}", json=body, **options) as response,
    ):
        if response.content_type == "application/json":
            yield await response.json()
            return
        async for line in response.content:
            if line.startswith(b"data:"):
                yield json.loads(line[5:])


async def over_socket(url, kind, body):
    async with aiohttp.ClientSession() as http, http.ws_connect(f"{url}/api/v1/socket") as socket:
        await socket.send_json({"id": "a", "service": kind, "flow": "default", "request": body})
        while True:
            frame = await socket.receive_json()
            assert frame["id"] == "a"
            assert frame["complete"] == frame["response"]["end_of_stream"]
            yield frame["response"]
            if frame["complete"]:
                break
        # Anything sent after the ending would come before this answer.
        await socket.send_json({"type": "auth", "token": ""})
        assert (await socket.receive_json()).get("type") == "auth-ok"


async def all_of(messages):
    return [message async for message in messages]


def text_of(messages):
    return "".join(message.get("response", "") for message in messages)


async def until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.005)
    return value
