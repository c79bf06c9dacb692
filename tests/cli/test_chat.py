import readline
import sys

import pytest

from tests.cli.support import on_a_terminal
from tests.client.support import eventually
from tests.support.provider import DROP, HANG, Script, answer

CHAT = (sys.executable, "-m", "serve_app", "chat")


def said(call):
    return [(message["role"], message["content"]) for message in call.body["messages"]]


def test_a_conversation_on_a_terminal(answering, provider):
    with on_a_terminal(*CHAT) as screen:
        screen.until("> ")
        provider.play(Script(["Once upon", HANG]))
        screen.type("A story\r")
        screen.until("Once upon")
        screen.type("\x03")
        screen.until("> ")
        eventually(lambda: provider.calls[0].closed_at)

        provider.play(Script([b'{"error": {"code": "context_length_exceeded"}}'], 400))
        screen.type("Lost\r")
        screen.until("headwater: ")
        screen.until("type /new")
        screen.until("> ")

        provider.play(answer("The end"))
        screen.type("Shorter\r")
        screen.until("The end")
        screen.until("> ")
        assert said(provider.calls[-1]) == [
            ("user", "A story"),
            ("assistant", "Once upon"),
            ("user", "Shorter"),
        ]
        screen.type("\x04")
        assert screen.process.wait(10) == 0


@pytest.mark.skipif("libedit" in readline.__doc__, reason="libedit has no bracketed paste")
def test_pasted_lines_are_one_question(answering, provider):
    with on_a_terminal(*CHAT) as screen:
        screen.until("> ")
        screen.type("\x1b[200~one\rtwo\x1b[201~\r")
        screen.until("Hello, world")
    assert said(provider.calls[0]) == [("user", "one\ntwo")]


def test_piped_lines_are_turns(run, answering, provider):
    lines = b"one\\\r\nmore\r\n\ntwo \xff\n/new\nthree\n/exit\nunread\n"
    status, out, _ = run("chat", "-s", "Be brief", piped=lines)
    assert (status, out) == (0, "Hello, world\n" * 3)
    system = ("system", "Be brief")
    assert [said(call) for call in provider.calls[1:]] == [
        [system, ("user", "one\nmore"), ("assistant", "Hello, world"), ("user", "two \ufffd")],
        [system, ("user", "three")],
    ]
    provider.play(Script(["half", 0.01, DROP]))
    assert run("chat", piped=b"one\ntwo\n")[:2] == (1, "half\n")
    assert run("chat", "--agent", "-s", "Be brief")[0] == 1
    assert run("chat", "--agent", "--graph")[0] == 2


def test_collections_and_the_agent_get_the_earlier_turns(run, server, provider, monkeypatch):
    monkeypatch.setenv("HEADWATER_URL", server.url)
    assert run("ingest", "-", "--name", "mill.md", piped=b"Edda Voss built Tarn Mill.")[0] == 0
    provider.play(answer("Thought: Easy.\nFinal Answer: Kelby"))
    for flags, aside in (
        (["-C", "default"], "mill.md"),
        (["--graph"], "mill.md"),
        (["--agent"], "Thought: Easy."),
    ):
        status, out, err = run("chat", *flags, piped=b"Who built Tarn Mill?\nAnd when?\n")
        assert (status, out.count("Kelby"), err.count(aside)) == (0, 2, 2)
        assert "Who built Tarn Mill?" in provider.calls[-1].prompt
        assert "And when?" in provider.calls[-1].prompt
