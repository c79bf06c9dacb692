import json
from typing import NamedTuple

import aiohttp

from serve_app.access.keys import KeyStore, NewKey

TOKEN = "the-operator-s-token"


class Reply(NamedTuple):
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def error(self):
        return self.json.get("error", {}).get("code")


def make_key(server, role="admin", workspace="acme", **more):
    return KeyStore(server.config.data).create(NewKey(role=role, workspace=workspace, **more))


def bearing(key):
    return {"authorization": f"Bearer {key}"} if key else {}


class As:
    """Calls a server with one bearer. A path with no leading slash is under /api/v1/."""

    def __init__(self, server, key):
        self.url, self.key = server.url, key["key"] if isinstance(key, dict) else key

    async def send(self, method, path, body=None, **options):
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        headers = bearing(self.key) | {"accept": "application/json, text/event-stream"}
        async with (
            aiohttp.ClientSession(headers=headers) as http,
            http.request(method, url, json=body, **options) as response,
        ):
            return Reply(response.status, await response.text())

    async def get(self, path, **query):
        return await self.send("GET", path, params=query)

    async def post(self, path, **body):
        return await self.send("POST", path, body)

    async def ingest(self, text, **query):
        reply = await self.send("POST", "documents", data=text, params={"id": "a.txt"} | query)
        assert reply.status == 200, reply

    async def put(self, kind, key, record, **scope):
        values = [{"type": kind, "key": key, "value": json.dumps(record)}]
        return await self.post("config", operation="put", values=values, **scope)
