import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from yarl import URL

from serve_app import limits
from serve_app.errors import HeadwaterError
from serve_app.gateway import reading, room
from serve_app.gateway import socket as sockets
from serve_app.gateway.connections import MAX_STRANGER_BYTES
from serve_app.gateway.reading import read_json
from tests.access.support import TOKEN, As, make_key
from tests.support.provider import HANG, Script
from tests.support.wire import until


async def reply_to_head(server, path, key, length):
    """Declares a body, and sends none of it."""
    url = URL(server.url)
    reader, writer = await asyncio.open_connection(url.host, url.port)
    head = f"host: localhost\r\nauthorization: Bearer {key}\r\ncontent-length: {length}"
    writer.write(f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n".encode())
    reply = await asyncio.wait_for(reader.readuntil(b"}"), 10)
    writer.close()
    return reply.decode()


async def test_every_route_that_takes_a_body_refuses_a_large_one_unread(whole):
    paths = [r.path for r in whole.gateway.routes if "POST" in getattr(r, "methods", ())]
    assert len(paths) > 5
    for path in paths:
        path = path.format(flow="default", kind="librarian") + "?id=a.txt"
        reply = await reply_to_head(whole, path, TOKEN, limits.MAX_CORE_FILE_BYTES + 1)
        assert reply.startswith("HTTP/1.1 413"), path
        assert "MiB" in reply


async def test_a_key_that_cannot_write_cannot_send_a_file_s_worth(whole):
    key = make_key(whole, "ask")["key"]
    reply = await reply_to_head(whole, "/api/v1/librarian", key, limits.MAX_REQUEST_BYTES + 1)
    assert "limit of 16 MiB" in reply


async def test_a_body_of_no_declared_length_is_counted(whole):
    async def body():
        yield b" " * (2**20 + 1)

    assert (await As(whole, TOKEN).send("POST", "keys", data=body())).status == 413


async def test_large_bodies_share_bounded_room_and_a_stalled_one_loses_it(start, monkeypatch):
    monkeypatch.setattr(reading, "MAX_PAUSE_SECONDS", 0.5)
    server, path = start(), "/api/v1/documents?id=a.txt"
    a, b, c = (make_key(server)["key"] for _ in range(3))
    size = limits.MAX_UPLOAD_BYTES
    stalled = asyncio.gather(*(reply_to_head(server, path, key, size) for key in (a, a, a, b, b)))
    await until(lambda: server.gateway._room.held == 4 * size)
    last = await asyncio.gather(*(reply_to_head(server, path, c, size) for _ in range(2)))
    replies = sorted([*await stalled, *last])
    assert [reply[9:12] for reply in replies] == ["400"] * 5 + ["429", "503"]
    assert f"{room.MAX_HELD_BYTES >> 20} MiB" in replies[-1]
    assert "retry-after" in replies[-1]
    assert server.gateway._room.held == 0


async def test_a_socket_s_large_calls_take_that_room_too(start, provider, http, monkeypatch):
    monkeypatch.setattr(room, "FREE_BYTES", 100)
    monkeypatch.setattr(room, "MAX_HELD_BYTES_OF_A_KEY", 1500)
    provider.play(Script([HANG]))
    server, call = start(), {"service": "text-completion", "request": {"prompt": "a" * 1000}}
    url = f"{server.url}/api/v1/socket?token={make_key(server)['key']}"
    async with http.ws_connect(url) as socket:
        for number in range(2):
            await socket.send_json(call | {"id": number})
        refusal = await socket.receive_json(timeout=10)
        assert (refusal["id"], refusal["error"]["code"]) == (1, "rate-limited")
    await until(lambda: not server.gateway._room.held)


@given(st.lists(st.booleans(), min_size=60, max_size=68), st.text("[{", max_size=9))
def test_json_nests_as_deep_as_is_stated_whatever_its_strings_hold(levels, value):
    for is_list in levels:
        value = [value] if is_list else {"a": value}
    if len(levels) <= limits.MAX_JSON_DEPTH:
        assert read_json(json.dumps(value).encode()) == value
    else:
        with pytest.raises(HeadwaterError, match="64 levels"):
            read_json(json.dumps(value).encode())


async def test_json_inside_a_term_has_the_same_limit(whole):
    terms = {"question": "[" * 65 + "]" * 65}
    reply = await As(whole, TOKEN).post("prompt", id="question", terms=terms)
    assert (reply.status, "64 levels" in reply.text) == (400, True)


async def test_a_socket_with_no_key_gets_little_time(whole, http, monkeypatch):
    url = f"{whole.url}/api/v1/socket"
    monkeypatch.setattr(sockets, "STRANGER_SECONDS", 0.1)
    async with http.ws_connect(f"{url}?token={TOKEN}") as known, http.ws_connect(url) as stranger:
        assert (await stranger.receive()).data == 1008
        await known.send_json({"type": "auth", "token": TOKEN})
        assert (await known.receive_json())["type"] == "auth-ok"


def framed(opcode, data=b"", fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def auth_frame(token):
    return framed(Opcode.TEXT, json.dumps({"type": "auth", "token": token}).encode())


async def socket_says(server, sent, last_words, query=""):
    """Sends all in one write, and reads up to `last_words`."""
    url = URL(server.url)
    reader, writer = await asyncio.open_connection(url.host, url.port, limit=2**20)
    try:
        writer.write(
            f"GET /api/v1/socket{query} HTTP/1.1\r\nhost: {url.host}\r\nupgrade: websocket\r\n"
            "connection: upgrade\r\nsec-websocket-version: 13\r\n"
            f"sec-websocket-key: {'A' * 22}==\r\n\r\n".encode()
        )
        async with asyncio.timeout(5):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(sent)
            return await reader.readuntil(last_words)
    finally:
        writer.close()


UNFINISHED = framed(Opcode.TEXT, b" " * 2**21)[: 2**20]
TOO_MUCH = {
    "part of a frame": UNFINISHED,
    "after a wrong key": auth_frame("wrong") + UNFINISHED,
    "empty fragments": framed(Opcode.TEXT, fin=False) + framed(Opcode.CONT, fin=False) * 11_000,
    "pings": framed(Opcode.PING, b"p" * 125) * 600,
}


@pytest.mark.parametrize("what", TOO_MUCH)
async def test_a_socket_with_no_key_is_closed_before_much_is_held(whole, what, caplog):
    cause = b"a socket may send 64 KiB before a valid key or token"
    said = await socket_says(whole, TOO_MUCH[what], cause)
    assert said.endswith((1009).to_bytes(2) + cause)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize(
    ("first", "query"), [(auth_frame(TOKEN), ""), (b"", f"?token={TOKEN}")], ids=["frame", "query"]
)
async def test_a_large_call_may_come_right_behind_the_key(whole, provider, first, query):
    request = {"prompt": "hi", "streaming": False}
    call = json.dumps({"id": "1", "service": "text-completion", "request": request})
    sent = first + framed(Opcode.TEXT, call.encode().ljust(16 * MAX_STRANGER_BYTES))
    await socket_says(whole, sent, b"Hello, world", query)
    assert provider.calls[0].prompt == "hi"
