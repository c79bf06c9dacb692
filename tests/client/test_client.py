import shutil
import ssl
import subprocess

import pytest

from serve_app import Client, Done, HeadwaterError, Sources, Started, Text, Unreachable
from serve_app.limits import MAX_UPLOAD_BYTES
from tests.client.support import HI, SSE, eventually, replying, vacated_url
from tests.support.provider import DROP, HANG, Script, answer
from tests.support.server import Server


@pytest.fixture
def client(config):
    with Server(config, "prompt") as server:
        yield Client(server.url)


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


def test_ingest_then_ask(server):
    client, name = Client(server.url), "a&b=ü #1+%20"
    added = client.ingest(b"Otters hold hands.", "otters.txt", document_id=name, collection=name)
    assert added == [{"document_id": name, "status": "added", "passages": 1}]
    events = client.document_rag("What do otters do?", collection=name)
    [found] = [event for event in events if isinstance(event, Sources)]
    assert [source.document_id for source in found.sources] == [name]


def test_leaving_the_loop_closes_the_providers_connection(client, provider):
    provider.play(Script(["first", HANG]))
    stream = client.llm("hi")
    for event in stream:
        if event == Text("first"):
            assert not provider.calls[0].closed_at
            break
    eventually(lambda: provider.calls[0].closed_at)


def test_failures_before_and_after_the_first_token(client, provider):
    assert failure(client.llm("hi", model="nope")).code == "not-found"
    provider.play(Script(["half", 0.02, DROP]))
    assert failure(client.llm("hi")).code == "provider"


def test_the_timeout_bounds_silence_and_not_length(config, provider):
    with Server(config, "llm") as server:
        client = Client(server.url, timeout=0.5)
        provider.play(answer(*"abcdefgh", gap=0.1))
        assert client.llm("hi").text() == "abcdefgh"
        provider.play(Script(["first", HANG]))
        assert failure(client.llm("hi")).code == "timeout"


def test_the_token(config, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", "sesame\n")
    with Server(config, "llm") as server:
        assert Client(server.url).llm("hi").text() == "Hello, world"
        wrong = Client(server.url, token="wrong")
        assert failure(wrong.ingest_stream(b"x" * 2**24, "big.txt")).code == "unauthorized"


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        SSE + b'\r\ndata: {"response": "half"}\n\n',
        SSE + b'transfer-encoding: chunked\r\n\r\nff\r\ndata: {"response": "half"}\n\n',
    ],
)
def test_a_cut_connection_is_a_failure(reply):
    with replying(reply) as server:
        error = failure(Client(server.url).llm("hi"))
    assert (error.code, error.retryable, type(error)) == ("unavailable", True, HeadwaterError)


def test_no_server():
    assert isinstance(failure(Client(vacated_url()).llm("hi")), Unreachable)


@pytest.mark.parametrize(
    ("status", "code"), [(200, "internal"), (413, "too-large"), (502, "unavailable")]
)
def test_a_reply_from_something_else(status, code):
    reply = b"HTTP/1.1 %d X\r\ncontent-length: 6\r\n\r\n<html>" % status
    with replying(reply, read_body=False) as server:
        error = failure(Client(server.url).ingest_stream(b"x" * 2**24, "big.txt"))
    assert error.code == code
    assert f"HTTP {status}" in error.message


def test_a_redirect_does_not_get_the_token():
    with replying(HI) as other:
        with replying(b"HTTP/1.1 302 X\r\nlocation: %b\r\n\r\n" % other.url.encode()) as server:
            assert "HTTP 302" in failure(Client(server.url, token="t").llm("hi")).message
        assert not other.requests


def test_only_a_remote_url_goes_through_a_proxy(monkeypatch):
    with replying(HI) as proxy, replying(HI) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        for url in (server.url, server.url.replace("127.0.0.1", "LocalHost")):
            assert Client(url).llm("hi").text() == "hi"
        assert (len(server.requests), len(proxy.requests)) == (2, 0)
        assert Client("http://headwater.invalid/under/").llm("hi").text() == "hi"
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
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert Client(server.url).llm("hi").text() == "hi"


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
def test_bad_settings_are_refused_and_not_repeated(settings):
    with pytest.raises(HeadwaterError, match="must be") as raised:
        Client(**settings)
    assert "secret" not in raised.value.message


def test_what_cannot_be_sent_is_refused():
    client = Client(vacated_url())
    with pytest.raises(HeadwaterError, match="not JSON"):
        client.llm("hi", temperature=float("nan"))
    with pytest.raises(HeadwaterError, match="UTF-8"):
        client.llm("caf\udce9")
    with pytest.raises(HeadwaterError, match="100 MiB"):
        client.ingest(bytes(MAX_UPLOAD_BYTES + 1), "big.txt")
