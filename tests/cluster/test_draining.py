"""Gateways' listeners on one port, without Ray."""

import asyncio
import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest

from serve_app.errors import SetupError
from serve_app.gateway import listener
from serve_app.gateway.app import Gateway
from serve_app.gateway.listener import bind, listeners_on, listening
from serve_app.wiring import in_process
from tests.cluster.load import Model, Stream, over_socket
from tests.support.wire import over_sse, until


@pytest.fixture
async def start(config, provider, monkeypatch):
    monkeypatch.setattr(listener, "LAST_CALL_SECONDS", 0.1)
    provider.play(Model())

    async def down():
        return []

    async with AsyncExitStack() as stack:
        services = await stack.enter_async_context(in_process(config, "prompt"))

        async def start(port=0):
            bound = bind("127.0.0.1", port, shared=True)
            gateway = Gateway(config, services, down)
            stack.push_async_callback(gateway.aclose)
            server = await stack.enter_async_context(listening(gateway, bound, 15, grace=1))
            await until(lambda: server.started)
            return server, bound.getsockname()[1]

        yield start


async def test_open_streams_finish_while_new_ones_go_to_the_other_gateway(start):
    old, port = await start()
    url, streams = f"http://127.0.0.1:{port}", [Stream(3), Stream(3)]
    running = asyncio.gather(streams[0].run(url, over_sse), streams[1].run(url, over_socket))
    await until(lambda: all(stream.text for stream in streams))
    await start(port)
    assert listeners_on(port) == 2
    draining = asyncio.create_task(old.drain(30))
    later = await asyncio.gather(*(Stream(1).run(url) for _ in range(8)))
    assert not any(stream.error for stream in (*later, *await running))
    await asyncio.wait_for(draining, 5)
    assert listeners_on(port) == 1


async def test_a_connection_that_waits_to_be_accepted_is_served(start):
    server, port = await start()
    with socket.create_connection(("127.0.0.1", port)) as queued:
        queued.sendall(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
        await server.drain(5)
        assert queued.recv(100).startswith(b"HTTP/1.1 200")


async def test_an_idle_socket_is_told_to_reconnect(start):
    server, port = await start()
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"http://127.0.0.1:{port}/api/v1/socket") as idle,
    ):
        await asyncio.wait_for(server.drain(30), 5)
        assert (await idle.receive()).data == aiohttp.WSCloseCode.SERVICE_RESTART


async def test_a_shared_port_counts_as_taken(start):
    _, port = await start()
    with pytest.raises(SetupError, match="Address already in use"):
        bind("127.0.0.1", port)


async def test_a_socket_that_is_never_idle_has_late_calls_refused_and_none_cut(start):
    server, port = await start()
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"http://127.0.0.1:{port}/api/v1/socket") as busy,
    ):

        async def call(name, length):
            request = {"prompt": f"say {name} {length}"}
            await busy.send_json({"id": name, "service": "text-completion", "request": request})

        await call("open", 4)
        draining = asyncio.create_task(server.drain(2.4))
        connection, *_ = server.server_state.connections
        await until(lambda: "takes_no_calls" in connection.scope)
        await call("late", 1)
        late, whole = [frame.json() async for frame in busy]
        assert late["error"]["code"] == "unavailable"
        assert whole["response"]["response"] == "open.0 open.1 open.2 open.3 "
        await draining
