import pytest

from serve_app.errors import SetupError
from tests.client.support import SSE, replying
from tests.support.provider import DROP, Script, answer, chunk, ending, event


@pytest.mark.parametrize("flags", [[], ["--no-streaming"]])
def test_only_the_answer_is_on_stdout(run, answering, provider, flags):
    provider.play(Script([chunk(reasoning_content="Hmm."), "Hel", "lo", ending("length")]))
    status, out, err = run("llm", "hi", "--show-usage", *flags)
    assert (status, out) == (0, "Hello\n")
    reasoning, note, usage = err.splitlines()
    assert (reasoning, note) == ("Hmm.", "The answer was cut short by the token limit.")
    assert usage.endswith("mock  Input tokens: 3  Output tokens: 7")


def test_unknown_counts_are_not_zero(run, answering, provider):
    provider.play(answer("x", finish="content_filter", usage=None))
    _, _, err = run("llm", "hi", "--show-usage")
    assert "content filter" in err
    assert "Output tokens: unknown" in err


@pytest.mark.parametrize(
    ("argv", "piped", "sent"),
    [
        (["P"], b"", ["P"]),
        (["S", "P"], b"", ["S", "P"]),
        (["S", "--no-streaming", "P"], b"", ["S", "P"]),
        (["P", "--system", "S"], b"", ["S", "P"]),
        (["--", "-P"], b"", ["-P"]),
        ([], b"P\n", ["P"]),
        (["S", "-"], b"P\n", ["S", "P"]),
        (["-", "P"], b"S\n", ["S", "P"]),
        (["P"], b"document\n", ["document\n\nP"]),
    ],
)
def test_the_ways_to_give_a_prompt(run, answering, provider, argv, piped, sent):
    assert run("llm", *argv, piped=piped) == (0, "Hello, world\n", "")
    assert [message["content"] for message in provider.calls[0].body["messages"]] == sent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_piped_text_as_windows_saves_it(run, answering, provider, encoding):
    run("llm", piped="Où est le café?\r\nÀ côté de l’église.\r\n".encode(encoding))
    assert provider.calls[0].prompt == "Où est le café?\nÀ côté de l’église."


def test_model_flags(run, answering, provider):
    run("llm", "hi", "--model", "openai:mock", "--temperature", "0", "--max-tokens", "5")
    body = provider.calls[0].body
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (0, 5)


def test_template_variables(run, answering, provider):
    assert run("prompt", "question", "--no-streaming", "question=a=b") == (0, "Hello, world\n", "")
    run("prompt", "question", "question=-", piped=b"from a pipe")
    assert "a=b" in provider.calls[0].prompt
    assert "from a pipe" in provider.calls[1].prompt


def test_a_json_answer_is_printed_once(run):
    message = {"object": '{"a":"é"}', "response": '{"a":"é"}', "end_of_stream": True}
    with replying(SSE + b"\r\n" + event(message)) as server:
        assert run("prompt", "extract", "-u", server.url) == (0, '{"a": "é"}\n', "")


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["llm"], "no prompt"),
        (["ask", " "], "no question"),
        (["llm", "why", "is", "that"], "quotes"),
        (["llm", "hi", "--model", "nope"], "'nope'"),
        (["llm", "hi", "--max-tokens", "0"], "max_tokens"),
        (["llm", "hi", "--max-tokens", "many"], "'many'"),
        (["llm", "hi", "-u", "localhost"], "http"),
        (["prompt", "nope"], "nope"),
        (["prompt", "question"], "question"),
        (["prompt", "question", "why"], "NAME=VALUE"),
        (["prompt", "question", "a=1", "a=2"], "twice"),
        (["dance"], "'dance'"),
    ],
)
def test_a_failure_is_one_line(run, answering, argv, cause):
    status, out, err = run(*argv)
    assert status and not out
    assert err.startswith("headwater: ") and err.count("\n") == 1
    assert cause in err


def test_no_server(run):
    status, out, err = run("ask", "why?")
    assert (status, out) == (1, "")
    assert err.endswith("; start one with `headwater up`\n")


@pytest.mark.parametrize(("flags", "printed"), [([], "half\n"), (["--no-streaming"], "")])
def test_a_broken_stream_fails(run, answering, provider, flags, printed):
    provider.play(Script(["half", 0.05, DROP]))
    status, out, err = run("llm", "hi", *flags)
    assert (status, out, err.count("\n")) == (1, printed, 1)


def test_up_hands_on_its_flags(run, monkeypatch):
    calls = []

    def up(config_path, **flags):
        calls.append((config_path, flags))
        raise SetupError("the port is taken")

    monkeypatch.setattr("serve_app.launch.up", up)
    result = run("up", "--config", "c.yaml", "--port", "9", "--demo")
    assert result == (1, "", "headwater: the port is taken\n")
    flags = {
        "demo": True,
        "host": None,
        "port": 9,
        "data": None,
        "model": None,
        "pulsar": None,
        "address": None,
    }
    assert calls == [("c.yaml", flags)]
