import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

# The SDK serves the 2025 protocols and the later ones by different code.
both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
TOKEN = "the-operators-token"
HEADERS = {
    "authorization": f"Bearer {TOKEN}",
    "accept": "application/json, text/event-stream",
    "content-type": "application/json",
}


@asynccontextmanager
async def connect(server, mode="auto", key=TOKEN, query=""):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    async with httpx2.AsyncClient(headers=headers, verify=False, timeout=30) as http:
        transport = streamable_http_client(f"{server.url}/mcp{query}", http_client=http)
        async with Client(transport, mode=mode) as client:
            yield client


def store(server, documents, workspace="default"):
    query = {"filename": "zoo.jsonl", "collection": "zoo", "workspace": workspace}
    lines = "\n".join(map(json.dumps, documents))
    url = f"{server.url}/api/v1/documents"
    httpx2.post(
        url, params=query, content=lines, headers=HEADERS, verify=False, timeout=60
    ).raise_for_status()


def tool_call(name, call_id=1, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}
