import aiohttp

from serve_app.access.keys import KeyStore, NewKey
from tests.support.rules import read_until_text
from tests.support.wire import over_sse


def new_key(data, name="key", workspace="default", role="ask", **limits):
    """The headers that present it."""
    new = NewKey.checked({"name": name, "workspace": workspace, "role": role, "limits": limits})
    return {"authorization": f"Bearer {KeyStore(str(data)).create(new)['key']}"}


async def fetch(method, url, key, **options):
    """The status, the Retry-After and the JSON, over a connection of its own."""
    async with aiohttp.request(method, url, headers=key, **options) as reply:
        return reply.status, reply.headers.get("retry-after"), await reply.json()


async def ask(url, key, prompt="Hi", path="/api/v1/text-completion", **fields):
    return await fetch("POST", url + path, key, json={"prompt": prompt, **fields})


async def opened(url, key, prompt="Hi"):
    """A stream that has given its first token."""
    messages = over_sse(url, "text-completion", {"prompt": prompt, "streaming": True}, headers=key)
    await read_until_text(messages)
    return messages


async def usage(url, key, **query):
    status, _, reply = await fetch("GET", f"{url}/api/v1/usage", key, params=query)
    assert status == 200, reply
    return reply["usage"]
