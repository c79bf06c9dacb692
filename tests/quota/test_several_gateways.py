"""One key's limits at two gateways on real Ray. The kernel deals the connections between them."""

import asyncio
import time
from contextlib import AsyncExitStack, aclosing, suppress

import aiohttp
import psutil
import pytest

from serve_app.quota.exchange import NEWS_SECONDS
from tests.quota.support import ask, fetch, new_key, opened, usage
from tests.support.provider import HANG, Script, answer
from tests.support.up import Up

pytestmark = pytest.mark.integration
# With this many connections, one gateway gets them all once in 500,000 runs.
PROBES = 20


@pytest.fixture(scope="module")
def up(running_provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateways")
    settings = running_provider.settings() | {"scaling": {"services": {"gateway": {"replicas": 2}}}}
    with Up(folder, settings) as up:
        yield up


async def everywhere(status, call, seconds=20):
    """Waits until both gateways answer so, which never happens unless they share their counts."""
    deadline = time.monotonic() + seconds
    while True:
        await asyncio.sleep(5 * NEWS_SECONDS)
        seen = []
        with suppress(aiohttp.ClientError):
            seen = [(await call())[0] for _ in range(PROBES)]
        if seen == [status] * PROBES:
            return
        assert time.monotonic() < deadline, seen


async def gateways(up, key):
    services = (await fetch("GET", f"{up.url}/api/v1/status", key))[2]["services"]
    [replicas] = (each["replicas"] for each in services if each["name"] == "gateway")
    return {each["pid"]: each["open_streams"] for each in replicas if each["state"] == "running"}


async def test_requests_count_at_both(up, provider):
    key, admitted = new_key(up.data, requests_per_minute=6), 0
    began = time.monotonic()
    for _ in range(PROBES):
        admitted += (await ask(up.url, key))[0] == 200
        await asyncio.sleep(2 * NEWS_SECONDS)
    assert 6 <= admitted <= 6 + 1 + (time.monotonic() - began) / 10


async def test_limits_and_usage_outlive_a_gateway(up, provider):
    spender = new_key(up.data, "spender", tokens_per_minute=10)
    holder = new_key(up.data, "holder", open_streams=1)
    admin = new_key(up.data, "admin", role="admin")
    provider.play(answer("Dear", usage=(500, 500)))
    assert (await ask(up.url, spender))[0] == 200

    def probe(key):
        """A model that does not exist is 404 for a key within its limits, and costs nothing."""
        return lambda: ask(up.url, key, model="nonesuch")

    provider.play(Script(["First", HANG]))
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(aclosing(await opened(up.url, holder)))
        await everywhere(429, probe(holder))
        await everywhere(429, probe(spender))
        await asyncio.sleep(3)  # usage is saved
        [port] = {c.laddr.port for c in psutil.Process().net_connections() if _calls(c, up.port)}
        before = await gateways(up, admin)
        [holding] = (
            pid
            for pid in before
            if any(c.raddr and c.raddr.port == port for c in psutil.Process(pid).net_connections())
        )
        psutil.Process(holding).kill()
    await everywhere(404, probe(holder))
    deadline = time.monotonic() + 90
    while len((await gateways(up, admin)).keys() - {holding}) < 2:
        assert time.monotonic() < deadline
        await asyncio.sleep(0.5)
    await everywhere(429, probe(spender))
    for _ in range(PROBES):
        [row] = await usage(up.url, spender)
        assert (row["requests"], row["out_tokens"]) == (1, 500)


def _calls(connection, port):
    return connection.status == psutil.CONN_ESTABLISHED and connection.raddr.port == port
