"""What needs a real process: pipes, signals, terminals and imports."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import cycle
from subprocess import DEVNULL, PIPE

import pytest

from tests.client.support import eventually
from tests.support.provider import HANG, Script, answer, chunk, ending


@contextmanager
def started(*argv, python=(), **streams):
    command = [sys.executable, *python, "-m", "serve_app", *argv]
    streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE} | streams
    with subprocess.Popen(
        command,
        env=os.environ | {"PYTHONUNBUFFERED": "", "TERM": "xterm"},
        # A test run in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("shown", [b"", b"first"])
def test_text_shows_at_once_and_ctrl_c_cancels(answering, provider, shown):
    provider.play(Script([shown.decode(), HANG]))
    with started("llm", "hi") as process:
        eventually(lambda: provider.calls)
        assert process.stdout.read(len(shown)) == shown
        process.send_signal(signal.SIGINT)
        assert (process.wait(10), process.stderr.read()) == (130, b"")
    eventually(lambda: provider.calls[0].closed_at)


def test_a_closed_pipe_ends_quietly(answering, provider):
    provider.play(Script(cycle(["more ", 0.01])))
    with started("llm", "hi") as process:
        process.stdout.read(4)
        process.stdout.close()
        assert (process.wait(10), process.stderr.read()) == (141, b"")
    eventually(lambda: provider.calls[0].closed_at)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_is_one_line(answering):
    with open("/dev/full", "w") as full, started("llm", "hi", stdout=full) as process:  # noqa: PTH123
        assert process.wait(10) == 1
        assert process.stderr.read() == b"headwater: [Errno 28] No space left on device\n"


def test_a_silent_stdin_is_not_waited_for(answering):
    with started("llm", "hi", stdin=PIPE) as process:
        assert (process.wait(10), process.stdout.read()) == (0, b"Hello, world\n")


def test_input_that_comes_late_is_not_silently_lost(answering, provider):
    def send_input_then_answer(call):
        os.write(process.stdin.fileno(), b"the document")
        return answer("Summarise what?")

    provider.play(send_input_then_answer)
    with started("llm", "Summarise", stdin=PIPE) as process:
        assert process.wait(10) == 1
        assert b"too late" in process.stderr.read()


def test_a_model_cannot_drive_the_terminal(answering, provider):
    tokens = ["a\x1b", "]0;title\x07\x9b2J\r\x08", "\tb"]
    provider.play(Script([chunk(reasoning_content="\x1b[8mhm"), *tokens, ending()]))
    screen, terminal = pty.openpty()
    with started("llm", "hi", stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while data := os.read(screen, 1000):
                shown += data
        os.close(screen)
    assert shown == b"[8mhm\r\na]0;title2J\tb\r\n"
    with started("llm", "hi") as process:
        assert process.stdout.read().decode() == "".join(tokens) + "\n"


@pytest.mark.parametrize("argv", [["--help"], ["llm", "hi"], ["ingest", __file__]])
def test_client_commands_load_nothing_heavy(answering, argv):
    url = ["-u", "no-url"] if argv[0] == "ingest" else []
    with started(*argv, *url, python=["-X", "importtime"]) as process:
        lines = process.communicate()[1].decode().splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "serve_app.cli.arguments" in loaded
    assert not loaded & {"ray", "pydantic", "aiohttp", "httpx2", "asyncio", "chardet", "numpy"}
