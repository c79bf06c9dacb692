"""One server for all the tests of this API, and what they send to it."""

import asyncio
import json
from contextlib import contextmanager
from pathlib import Path

from serve_app.config import Config
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.provider import Script, chunk, ending
from tests.support.server import Server

MANUAL = Path(__file__).parents[1] / "knowledge/manual.md"
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


@contextmanager
def serving(provider, data):
    """The manual is in the collection `kiln`. The model `flaky` falls back to the usual one."""
    settings = provider.settings(context_window=4096) | {"data": str(data), "keep_alive": 0.5}
    flaky = {"id": "openai:shaky", "base_url": provider.url, "retries": 0}
    settings["models"]["flaky"] = flaky | {"fallback": ["openai:mock"]}
    config = Config.checked(settings)

    async def ingest():
        request = IngestRequest(
            document_id="manual.md",
            filename="manual.md",
            content=MANUAL.read_bytes(),
            collection="kiln",
        )
        async with in_process(config, "library") as services:
            await collect(services["library"](request, Caller()))

    asyncio.run(ingest())
    with Server(config) as server:
        yield server


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calling(*cities, name="weather", **more):
    calls = [
        {
            "index": n,
            "id": f"c{n}",
            "function": {"name": name, "arguments": json.dumps({"city": c})},
        }
        | more
        for n, c in enumerate(cities)
    ]
    return Script([chunk(tool_calls=calls), ending("tool_calls")])


def refusing(status, **headers):
    body = json.dumps({"error": {"message": "not now"}}).encode()
    return Script([body], status, {"content-type": "application/json", **headers})


def text_of(chunks, field="content"):
    deltas = (choice.delta for chunk in chunks for choice in chunk.choices)
    return "".join(getattr(delta, field, None) or "" for delta in deltas)
