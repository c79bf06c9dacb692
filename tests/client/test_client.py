import asyncio
import inspect
import shutil
import socket
import ssl
import subprocess
import sys
import time
from email.utils import formatdate
from io import BytesIO
from pathlib import Path

import pytest

from serve_app import (
    AsyncClient,
    Client,
    Disconnected,
    Done,
    HeadwaterError,
    Sources,
    Started,
    Text,
    ToolCall,
    Unreachable,
)
from serve_app.access.keys import KeyLimits, KeyStore, NewKey
from serve_app.limits import MAX_UPLOAD_BYTES
from tests.client.support import HI, SSE, eventually, replying, vacated_url
from tests.openai_api.support import WEATHER, calling
from tests.support.provider import DROP, HANG, Script, answer
from tests.support.server import Server


@pytest.fixture
def answering(config):
    with Server(config, "prompt") as server:
        yield server


@pytest.fixture
def client(connect, answering):
    return connect(answering.url)


def failure(stream):
    with pytest.raises(HeadwaterError) as raised:
        stream.text()
    return raised.value


def test_an_answer_is_typed_events(client, provider):
    provider.play(answer("Grüße"))
    stream = client.llm("hi", system="be brief", temperature=0, max_tokens=9, stop=["."])
    started, text, done = stream
    assert isinstance(started, Started)
    assert (text, done) == (Text("Grüße"), Done("stop", started.model, 3, 7))
    assert provider.calls[0].prompt == "be brief\nhi"
    assert provider.calls[0].body.items() >= {"temperature": 0, "stop": ["."]}.items()
    with pytest.raises(RuntimeError, match="only once"):
        stream.text()


def test_messages_and_templates(client, provider):
    assert client.llm(messages=[{"role": "user", "content": "one"}]).text() == "Hello, world"
    assert client.prompt("question", {"question": "two?"}).text() == "Hello, world"
    assert provider.calls[0].prompt == "one"
    assert "two?" in provider.calls[1].prompt
    with pytest.raises(HeadwaterError, match="not in JSON"):
        client.prompt("question", {"question": "three?"}).result()


def test_a_tool_call_goes_back_as_it_came(client, provider):
    signature = {"google": {"thought_signature": "sig"}}
    provider.play(calling("Oslo", extra_content=signature))
    events = client.llm("Rain?", tools=[WEATHER["function"]], tool_choice="required")
    [call] = [event for event in events if isinstance(event, ToolCall)]
    provider.play(answer("{}"))
    turns = [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call.id, "content": "Yes"},
    ]
    assert client.llm(messages=turns, schema={"type": "object"}).text() == "{}"
    first, second = (each.body for each in provider.calls)
    assert first["tool_choice"] == "required"
    [sent] = second["messages"][1]["tool_calls"]
    assert (sent["id"], sent["extra_content"]) == (call.id, signature)
    assert second["response_format"]["json_schema"]["schema"] == {"type": "object"}


def test_a_document_from_ingest_to_delete(connect, server, provider):
    client, name = connect(server.url), "a&b=ü #1+%20"
    added = client.ingest(b"Otters hold hands.", "otters.txt", document_id=name, collection=name)
    assert added == [{"document_id": name, "status": "added", "passages": 1}]
    events = client.document_rag("What do otters do?", collection=name)
    [found] = [event for event in events if isinstance(event, Sources)]
    assert [source.document_id for source in found.sources] == [name]
    turns = [{"role": "user", "content": "Otters?"}, {"role": "assistant", "content": "Indeed."}]
    assert client.graph_rag("And?", collection=name, messages=turns).text() == "Hello, world"
    assert "Indeed." in provider.calls[-1].prompt
    [passage] = client.search("otters", collection=name)
    assert "Otters hold hands." in passage.text
    assert [each["document_id"] for each in client.documents(name)] == [name]
    assert [each["name"] for each in client.collections()] == [name]
    assert client.ingest(b"Otters swim." + b" " * 2**20, "large.txt", collection=name)
    assert client.delete_document(name, collection=name) is None
    assert client.delete_collection(name) == 1


def test_both_clients_have_the_same_calls():
    def calls(kind):
        return {n: inspect.signature(getattr(kind, n)) for n in dir(kind) if n[0] != "_"}

    assert calls(Client) == calls(AsyncClient)


def test_any_json_route(client):
    assert client.call_json("GET", "models", unsent=None) == {"models": client.models()}
    assert client.call_json("POST", "text-completion", {"prompt": "hi"})["out_token"] == 7
    with pytest.raises(HeadwaterError, match="nothing at") as raised:
        client.call_json("GET", "no such?/route")
    assert raised.value.code == "not-found"


def test_leaving_the_loop_closes_the_providers_connection(answering, provider):
    provider.play(Script(["first", HANG]))
    stream = Client(answering.url).llm("hi")
    for event in stream:
        if event == Text("first"):
            assert not provider.calls[0].closed_at
            break
    eventually(lambda: provider.calls[0].closed_at)


@pytest.mark.parametrize("way", ["break", "cancel", "cancel before a token"])
async def test_leaving_an_async_loop_closes_the_providers_connection(answering, provider, way):
    provider.play(Script([HANG] if "before" in way else ["first", HANG]))
    stream, seen = AsyncClient(answering.url).llm("hi"), []

    async def read():
        async for event in stream:
            seen.append(event)
            if way == "break":
                break

    reading = asyncio.create_task(read())
    await asyncio.to_thread(eventually, lambda: provider.calls if "before" in way else seen)
    reading.cancel()
    await asyncio.to_thread(eventually, lambda: provider.calls[0].closed_at)


@pytest.mark.integration
def test_a_program_that_ends_right_after_break_says_nothing(answering, provider):
    provider.play(Script(["first", HANG]))
    program = f"""if True:
        import asyncio, serve_app
        async def main():
            async for _ in serve_app.AsyncClient({answering.url!r}).llm("hi"):
                break
            async for _ in serve_app.LlmClient({answering.url!r}).request_stream("", "hi"):
                break
        asyncio.run(main())"""
    ran = subprocess.run([sys.executable, "-X", "dev", "-c", program], capture_output=True)
    assert ran.returncode == 0
    assert [line for line in ran.stderr.splitlines() if not line.startswith(b"Executing")] == []


async def test_more_streams_than_a_pool_would_allow_are_open_at_once():
    arrived = asyncio.Barrier(120)

    async def serve(reader, writer):
        await reader.readuntil(b"}")
        await arrived.wait()
        writer.write(HI)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, backlog=200) as server:
        client = AsyncClient(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", timeout=10)
        assert await asyncio.gather(*(client.llm("hi").text() for _ in range(120))) == ["hi"] * 120


def test_failures_before_and_after_the_first_token(client, provider):
    assert failure(client.llm("hi", model="nope")).code == "not-found"
    provider.play(Script(["half", 0.02, DROP]))
    assert failure(client.llm("hi")).code == "provider"


def test_the_timeout_bounds_silence_and_not_length(connect, config, provider):
    with Server(config, "llm") as server:
        client = connect(server.url, timeout=0.5)
        provider.play(answer(*"abcdefgh", gap=0.1))
        assert client.llm("hi").text() == "abcdefgh"
        provider.play(Script(["first", HANG]))
        assert failure(client.llm("hi")).code == "timeout"


def test_the_token(connect, config, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", "sesame\n")
    with Server(config, "llm") as server:
        assert connect(server.url).llm("hi").text() == "Hello, world"
        wrong = connect(server.url, token="wrong")
        assert failure(wrong.ingest_stream(b"x" * 2**24, "big.txt")).code == "unauthorized"


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        SSE + b'\r\ndata: {"response": "half"}\n\n',
        SSE + b'transfer-encoding: chunked\r\n\r\nff\r\ndata: {"response": "half"}\n\n',
    ],
)
def test_a_cut_connection_is_a_failure(connect, reply):
    with replying(reply) as server:
        error = failure(connect(server.url).llm("hi"))
    assert (error.code, error.retryable, type(error)) == ("unavailable", True, Disconnected)


@pytest.mark.parametrize(
    ("header", "body", "seconds"),
    [
        ("7", b"<html>", 7),
        ("7", b'{"error": {"message": "slow down", "code": "rate-limited"}}', 7),
        ("2", b'{"error": {"message": "m", "code": "rate-limited", "retry_after": 1.5}}', 1.5),
        (lambda: formatdate(time.time() + 600, usegmt=True), b"", pytest.approx(600, abs=30)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", b"", 0),
        ("-1", b"", None),
        ("9" * 400, b"", None),
    ],
    ids=range(7),
)
def test_a_refusal_says_how_long_to_wait(connect, header, body, seconds):
    header = header() if callable(header) else header
    with replying(
        b"HTTP/1.1 429 X\r\nretry-after: %b\r\n\r\n%b" % (header.encode(), body)
    ) as server:
        error = failure(connect(server.url).llm("hi"))
    assert (error.code, error.retry_after) == ("rate-limited", seconds)


def test_the_gateways_own_limit_says_how_long_to_wait(connect, config):
    key = KeyStore(config.data).create(NewKey(limits=KeyLimits(requests_per_minute=1)))["key"]
    with Server(config, "llm") as server:
        client = connect(server.url, token=key)
        assert client.llm("hi").text()
        error = failure(client.llm("hi"))
    assert (error.code, error.retryable) == ("rate-limited", True)
    assert 0 < error.retry_after <= 60


def test_a_cut_json_reply_is_a_failure(connect):
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 3\r\n\r\n"
    with replying(head + b"12") as server, pytest.raises(Disconnected):
        connect(server.url).call_json("POST", "number", {})


def test_an_upload_that_nobody_reads_times_out(connect):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        client = connect(f"http://127.0.0.1:{deaf.getsockname()[1]}", timeout=0.05)
        assert failure(client.ingest_stream(b"x" * 2**24, "big.txt")).code == "timeout"


def test_no_server(connect):
    assert isinstance(failure(connect(vacated_url()).llm("hi")), Unreachable)


@pytest.mark.parametrize(
    ("status", "code"), [(200, "internal"), (413, "too-large"), (502, "unavailable")]
)
def test_a_reply_from_something_else(connect, status, code):
    reply = b"HTTP/1.1 %d X\r\ncontent-length: 6\r\n\r\n<html>" % status
    with replying(reply, read_body=False) as server:
        error = failure(connect(server.url).ingest_stream(b"x" * 2**24, "big.txt"))
    assert error.code == code
    assert f"HTTP {status}" in error.message


def test_a_redirect_does_not_get_the_token(connect):
    with replying(HI) as other:
        with replying(b"HTTP/1.1 302 X\r\nlocation: %b\r\n\r\n" % other.url.encode()) as server:
            assert "HTTP 302" in failure(connect(server.url, token="t").llm("hi")).message
        assert not other.requests


def test_only_a_remote_url_goes_through_a_proxy(connect, monkeypatch):
    with replying(HI) as proxy, replying(HI) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for url in (server.url, server.url.replace("127.0.0.1", "LocalHost")):
            assert connect(url).llm("hi").text() == "hi"
        assert (len(server.requests), len(proxy.requests)) == (2, 0)
        assert connect("http://headwater.invalid/under/").llm("hi").text() == "hi"
        assert proxy.requests[0].path == "http://headwater.invalid/under/api/v1/text-completion"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with replying(HI, tls) as server:
        assert "certificate verify failed" in failure(Client(server.url).llm("hi")).message
        with pytest.raises(Unreachable, match="certificate verify failed"):
            asyncio.run(AsyncClient(server.url).llm("hi").text())
        # aiohttp reads the certificates as it is imported.
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        program = f"""if True:
            import asyncio, serve_app
            print(serve_app.Client({server.url!r}).llm("hi").text())
            print(asyncio.run(serve_app.AsyncClient({server.url!r}).llm("hi").text()))"""
        assert subprocess.check_output([sys.executable, "-c", program]) == b"hi\nhi\n"


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "localhost:8088"},
        {"url": "file:///secret"},
        {"url": "http://localhost:secret"},
        {"url": "http://me:secret@localhost"},
        {"url": "http://[secret"},
        {"url": "http://a..b"},
        {"token": "secret\nX-Other: 1"},
    ],
)
def test_bad_settings_are_refused_and_not_repeated(connect, settings):
    with pytest.raises(HeadwaterError, match="must be") as raised:
        connect(**settings)
    assert "secret" not in raised.value.message


@pytest.mark.parametrize("content", ["Grüße, to the end", Path("a.txt"), BytesIO(b"a")])
def test_only_bytes_are_ingested(connect, content):
    with pytest.raises(TypeError, match="must be bytes"):
        connect(vacated_url()).ingest(content, "a.txt")


def test_what_cannot_be_sent_is_refused(connect):
    client = connect(vacated_url())
    with pytest.raises(HeadwaterError, match="not JSON"):
        client.llm("hi", temperature=float("nan"))
    with pytest.raises(HeadwaterError, match="UTF-8"):
        client.llm("caf\udce9")
    with pytest.raises(TypeError, match="'doc_limt'"):
        client.document_rag("hi", doc_limt=3)
    with pytest.raises(HeadwaterError, match="100 MiB"):
        client.ingest(bytes(MAX_UPLOAD_BYTES + 1), "big.txt")
