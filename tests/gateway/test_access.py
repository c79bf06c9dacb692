import aiohttp
import pytest
from starlette.requests import HTTPConnection

from serve_app.config import Config
from serve_app.errors import HeadwaterError, SetupError
from serve_app.gateway.access import Access

APP = "https://app.example"
ASK = {"id": "1", "service": "text-completion", "request": {"prompt": "a"}}


async def statuses(http, url, headers):
    """Of a request, and of a socket's handshake."""
    response = await http.post(
        f"{url}/api/v1/text-completion", json=ASK["request"], headers=headers
    )
    try:
        async with http.ws_connect(f"{url}/api/v1/socket", headers=headers):
            return response.status, 101
    except aiohttp.WSServerHandshakeError as error:
        return response.status, error.status


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"authorization": "Bearer anything"}, True),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, True),
        ({"host": "[::1]:1"}, True),
        ({"host": "Proxy.example:443", "origin": "https://proxy.example:443"}, True),
        ({"origin": APP}, True),
        ({"origin": "https://other.example"}, False),
        ({"origin": f"{APP}.other.example"}, False),
        ({"origin": "http://127.0.0.1:1"}, False),
        ({"origin": "null"}, False),
        ({"host": "other.example", "origin": "http://other.example"}, False),
        ({"host": "127.0.0.1.other.example"}, False),
    ],
    ids=str,
)
async def test_only_listed_sites_reach_the_server(start, http, provider, headers, allowed):
    url = start(allowed_hosts=["proxy.example"], allowed_origins=[APP]).url
    assert await statuses(http, url, headers) == ((200, 101) if allowed else (403, 403))
    assert len(provider.calls) == allowed


async def test_a_listed_origin_gets_cors(start, http):
    url = f"{start(allowed_origins=[APP]).url}/api/v1/text-completion"
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    for origin, granted in ((APP, APP), ("https://other.example", None)):
        preflight = await http.options(url, headers=asking | {"origin": origin})
        reply = await http.post(url, json=ASK["request"], headers={"origin": origin})
        assert preflight.headers.get("access-control-allow-origin") == granted
        assert reply.headers.get("access-control-allow-origin") == granted


async def test_a_token_guards_requests_and_handshakes(start, http, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", "right")
    url = start().url
    assert await statuses(http, url, {"authorization": "Bearer right"}) == (200, 101)
    assert await statuses(http, url, {"authorization": "Bearer wrông"}) == (401, 401)
    assert (await http.post(f"{url}/api/v1/flow/default/service/prompt")).status == 401
    assert (await http.get(f"{url}/healthz")).status == 200


async def test_a_socket_serves_nothing_until_it_has_the_token(start, http, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", "right")
    url = f"{start().url}/api/v1/socket"

    async def exchange(socket, frame):
        await socket.send_json(frame)
        return await socket.receive_json()

    async with http.ws_connect(url) as socket:
        assert (await exchange(socket, {"type": "auth", "token": "x"}))["type"] == "auth-failed"
        assert (await exchange(socket, ASK))["error"]["code"] == "unauthorized"
        assert (await exchange(socket, {"type": "auth", "token": "right"}))["type"] == "auth-ok"
        assert (await exchange(socket, ASK))["response"]["response"] == "Hello, world"
    async with http.ws_connect(f"{url}?token=right") as socket:
        assert (await exchange(socket, ASK))["response"]["response"] == "Hello, world"


def test_listening_beyond_loopback_needs_a_token(tmp_path):
    with pytest.raises(SetupError, match="HEADWATER_TOKEN"):
        Access(Config.checked({"host": "0.0.0.0", "data": str(tmp_path)}))


async def test_an_open_server_refuses_a_request_that_came_by_another_interface(config):
    scope = {"type": "http", "headers": [(b"host", b"localhost")], "server": ("192.0.2.1", 8000)}
    access = Access(config)
    with pytest.raises(HeadwaterError, match="HEADWATER_TOKEN"):
        await access.identify(HTTPConnection(scope), None)
    await access.keyring.aclose()
