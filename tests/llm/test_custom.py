import asyncio
import re
import sys
import threading
from contextlib import asynccontextmanager, chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer as FarEnd

from serve_app.config import Config, ModelConfig
from serve_app.errors import SetupError
from serve_app.events import Done, Failed, Reasoning, Started, Text, ToolCall
from serve_app.llm.models import check
from serve_app.requests import Caller, LlmRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.wire import all_of

HELLO = LlmRequest(prompt="Hello")
CALL = ToolCall("1", "look", "{}")


@pytest.fixture
def serving(monkeypatch):
    @asynccontextmanager
    async def serving(generator, **settings):
        monkeypatch.setitem(sys.modules, "acme", SimpleNamespace(answer=generator))
        model = {"generator": "acme:answer", "retries": 0, **settings}
        async with in_process(Config(model="acme:x", models={"acme:x": model}), "llm") as services:
            yield lambda: services["llm"](HELLO, Caller())

    return serving


async def test_the_example_in_the_docs_works(tmp_path):
    section = Path("docs/models.md").read_text().partition("## Your own provider")[2]
    code, settings = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    assert len((code + settings).splitlines()) < 40
    (tmp_path / "acme.py").write_text(code)
    bodies = []

    async def generate(request):
        bodies.append(await request.json())
        return web.Response(text="one\ntwo", status=503 if len(bodies) == 1 else 200)

    app = web.Application()
    app.router.add_post("/generate", generate)
    async with FarEnd(app) as far_end:
        with chdir(tmp_path):
            config = Config.checked(yaml.safe_load(settings.replace("9000", str(far_end.port))))
        async with in_process(config, "llm") as services:
            events = await all_of(services["llm"](HELLO, Caller()))
    assert events == [Started("large"), Text("one\n"), Text("two"), Done("stop", "large")]
    assert bodies == [{"model": "large", "turns": ["Hello"]}] * 2


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([], [Done("stop", "x")]),
        ([Reasoning("hm"), "", "a"], [Reasoning("hm"), Text("a"), Done("stop", "x")]),
        ([CALL], [CALL, Done("tool_calls", "x")]),
        (["a", Done("length", out_token=1), "b"], [Text("a"), Done("length", "x", None, 1)]),
        (["a", Failed("provider", "no")], [Text("a"), Failed("provider", "acme:x: no")]),
    ],
)
async def test_a_stream_ends_once_whatever_is_yielded(serving, blocking, pieces, expected):
    def plain(request, model):
        yield from pieces

    async def asynchronous(request, model):
        for piece in pieces:
            yield piece

    async with serving(plain if blocking else asynchronous) as llm:
        assert await all_of(llm()) == [Started("x"), *expected]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda: b"bytes", "yielded bytes"),
        (lambda: Text(None), "yielded Text"),
        (lambda: {}["sk-secret"], "raised KeyError"),
        (sys.exit, "raised SystemExit"),
    ],
)
async def test_a_mistake_is_named_without_its_text(serving, step, cause):
    def answer(request, model):
        yield step()

    async with serving(answer) as llm:
        [failed] = await all_of(llm())
    assert cause in failed.message
    assert "sk-secret" not in failed.message


async def test_blocking_generators_all_run_at_once(serving):
    everyone = threading.Barrier(100, timeout=20)

    def answer(request, model):
        yield str(everyone.wait())

    async with serving(answer) as llm:
        replies = await asyncio.gather(*(collect(llm()) for _ in range(100)))
    assert len({reply.text for reply in replies}) == 100


async def test_a_blocked_generator_times_out_and_is_closed_when_it_wakes(serving):
    wake, closed = threading.Event(), threading.Event()

    def answer(request, model):
        try:
            yield str(wake.wait(20))
        except GeneratorExit:
            closed.set()

    async with serving(answer, first_token_timeout=0.2) as llm:
        assert (await all_of(llm()))[-1].code == "timeout"
    wake.set()
    assert closed.wait(5)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "FileNotFoundError"),
        ("def answer(:", "SyntaxError"),
        ("", "has no attribute 'answer'"),
        ("def answer(request, model): return 'a'", "is not a generator"),
        ("def answer(request): yield 'a'", "must take two arguments"),
    ],
)
def test_a_generator_that_cannot_work_stops_the_start(tmp_path, code, cause):
    if code is not None:
        (tmp_path / "acme.py").write_text(code)
    with pytest.raises(SetupError, match=cause):
        check(ModelConfig(id="acme:x", generator=f"{tmp_path}/acme.py:answer"))


def test_a_provider_is_either_built_in_or_has_a_generator():
    with pytest.raises(SetupError, match=r"unknown provider 'acme'.*openai.*vllm-engine"):
        check(ModelConfig(id="acme:x"))
    with pytest.raises(SetupError, match="a name of your own"):
        check(ModelConfig(id="local:x", generator="acme:answer"))
