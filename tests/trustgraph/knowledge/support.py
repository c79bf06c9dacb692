import asyncio
import base64
import json
from pathlib import Path

import aiohttp

from serve_app.storage import workspace_uri
from tests.support.wire import until

LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


def b64(content):
    return base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def iri(name):
    return {"t": "i", "i": name if ":" in name else f"urn:x:{name}"}


def text(value, **more):
    return {"t": "l", "v": value, **more}


def triple(s, p, o):
    return {"s": iri(s), "p": iri(p), "o": iri(o) if isinstance(o, str) else o}


async def polled(ask, is_ready):
    async with asyncio.timeout(30):
        while True:
            if is_ready(reply := await ask()):
                return reply
            await asyncio.sleep(0.02)


class User:
    def __init__(self, server, workspace="default"):
        self.url, self.workspace = server.url, workspace
        self.library = Path(workspace_uri(server.config.data, workspace), "library")

    async def post(self, path, **options):
        async with (
            aiohttp.ClientSession() as http,
            http.post(f"{self.url}/api/v1/{path}", **options) as response,
        ):
            return await response.json()

    async def try_call(self, kind, operation=None, **fields):
        path = kind if operation else f"flow/{fields.pop('via', 'default')}/service/{kind}"
        body = {"workspace": self.workspace, "operation": operation, **fields}
        return await self.post(path, json=body)

    async def call(self, *what, **fields):
        reply = await self.try_call(*what, **fields)
        assert "error" not in reply, reply
        return reply

    async def refusal(self, *what, **fields):
        return (await self.try_call(*what, **fields))["error"]["message"]

    def importer(self, http, kind="triples"):
        path = f"/api/v1/flow/default/import/{kind}"
        return http.ws_connect(self.url + path, params={"workspace": self.workspace})

    async def send(self, *frames, kind="triples"):
        """Closes right after the last frame."""
        async with aiohttp.ClientSession() as http, self.importer(http, kind) as socket:
            for frame in frames:
                await socket.send_str(frame if isinstance(frame, str) else json.dumps(frame))

    async def triples(self, count, **pattern):
        """Once there are at least so many."""
        reply = await polled(
            lambda: self.try_call("triples", **pattern),
            lambda reply: len(reply.get("response", [])) >= count,
        )
        return reply.get("response", [])

    async def indexed(self):
        await until(lambda: not list(self.library.glob("backlog/*")), 30)

    async def imported(self, *triples):
        """Each must be new."""
        before = len(await self.triples(0))
        await self.send({"triples": list(triples)})
        await self.triples(before + len(triples))
        await self.indexed()

    async def passages(self, query="anything", mode="graph", **more):
        body = {"workspace": self.workspace, "query": query, "mode": mode, "limit": 100, **more}
        return [each["text"] for each in (await self.post("search", json=body))["results"]]
