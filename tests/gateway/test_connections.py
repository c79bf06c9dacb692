import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from serve_app.gateway import connections
from tests.support.server import Server


@pytest.fixture
def connection(config):
    with Server(config, "llm") as server:
        yield lambda: socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=5)


def test_a_head_that_does_not_end_is_refused_by_its_size(connection):
    with connection() as peer:
        peer.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"a" * connections.MAX_HEAD_BYTES)
        reply = peer.recv(1000)
    assert reply.startswith(b"HTTP/1.1 431") and reply.endswith(b"64 KiB")


@pytest.mark.parametrize("before", [b"", b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"])
def test_a_head_that_trickles_is_dropped(connection, monkeypatch, before):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.05)
    with connection() as peer:
        if before:
            peer.sendall(before)
            assert peer.recv(1000).startswith(b"HTTP/1.1 200")
        peer.sendall(b"GET /")
        with suppress(ConnectionResetError):
            assert peer.recv(1000) == b""


def test_a_slow_body_is_no_slow_head(connection, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.2)
    with connection() as peer:
        peer.sendall(b"POST /api/v1/text-completion HTTP/1.1\r\nhost: localhost\r\n")
        peer.sendall(b"content-length: 2\r\n\r\n{")
        time.sleep(0.3)
        peer.sendall(b"}")
        assert b"give either prompt or messages" in peer.recv(1000)
