"""The adapter against a stand-in for vLLM. test_vllm_real.py runs the engine itself."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from importlib.machinery import ModuleSpec
from types import SimpleNamespace as Fake

import pytest

from serve_app import hub
from serve_app.config import Config, ModelConfig
from serve_app.errors import SetupError
from serve_app.events import Done, Started, Text
from serve_app.llm import vllm_engine
from serve_app.llm.models import check
from serve_app.requests import Caller, LlmRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.wire import all_of, until


class ClientError(Exception):
    pass


class QueueOverflowError(Exception):
    http_status = 503


class Engine:
    """A step is a delta with its finish reason, an error, or None to hang."""

    def __init__(self):
        self.steps = [("Hel", None), ("", None), ("lo", "stop")]
        self.started, self.open_requests, self.errored, self.stopped = [], 0, False, False
        self.prompt_end = "assistant\n"
        self.renderer, self.output_handler = self, None
        self.model_config = Fake(max_model_len=8192, get_diff_sampling_param=lambda: {"top_k": 20})

    def from_engine_args(self, arguments):
        self.started.append(arguments)
        return self

    def get_tokenizer(self):
        return Fake(decode=lambda ids: self.prompt_end)

    async def render_chat_async(self, conversations, chat_params):
        self.rendered = conversations, chat_params
        return conversations, [{"prompt_token_ids": [1, 2, 3, 4]}]

    async def generate(self, prompt, sampling_params, request_id):
        self.sampling = sampling_params
        self.open_requests += 1
        try:
            for step in self.steps:
                if isinstance(step, Exception):
                    raise step
                text, finish = step or await asyncio.Future()
                yield Fake(outputs=[Fake(text=text, token_ids=[0], finish_reason=finish)])
        finally:
            self.open_requests -= 1

    def shutdown(self):
        self.stopped = True


@pytest.fixture
def engine(monkeypatch):
    engine = Engine()
    modules = {
        "vllm": Fake(AsyncEngineArgs=dict, __spec__=ModuleSpec("vllm", None)),
        "vllm.v1.engine.async_llm": Fake(AsyncLLM=engine),
        "vllm.exceptions": Fake(VLLMClientError=ClientError),
        "vllm.renderers": Fake(ChatParams=dict),
        "vllm.sampling_params": Fake(
            SamplingParams=dict,
            StructuredOutputsParams=dict,
            RequestOutputKind=Fake(DELTA="delta", FINAL_ONLY="final"),
        ),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    return engine


@asynccontextmanager
async def serving(*models):
    entries = {str(n): {"id": "vllm-engine:.", "retries": 0} | m for n, m in enumerate(models)}
    async with in_process(Config(model="0", models=entries), "llm") as services:
        yield lambda **fields: services["llm"](LlmRequest(prompt="Hi", **fields), Caller())


@pytest.fixture
async def llm(engine):
    async with serving({}) as llm:
        yield llm


async def test_deltas_stream_and_tokens_are_counted(llm, engine):
    assert await all_of(llm()) == [Started("."), Text("Hel"), Text("lo"), Done("stop", ".", 4, 3)]
    assert engine.sampling == {"max_tokens": None, "top_k": 20, "output_kind": "delta"}
    assert engine.rendered[0] == [[{"role": "user", "content": "Hi"}]]
    assert engine.rendered[1]["chat_template_kwargs"]["add_generation_prompt"]


async def test_settings_reach_the_engine(engine):
    extra = {"top_k": 5, "chat_template_kwargs": {"enable_thinking": False}}
    first = {"context_window": 4096, "options": {"dtype": "half"}, "extra_body": extra}
    async with serving(first, {"options": {"tensor_parallel_size": 2}}) as llm:
        await collect(llm(temperature=0, max_tokens=9, stop=["."], json_schema={"type": "object"}))
        assert not engine.stopped
    assert engine.stopped
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"
    assert engine.started[0].items() >= {"max_model_len": 4096, "dtype": "half"}.items()
    assert engine.started[1]["device_ids"] == [1, 2]
    assert engine.rendered[1]["chat_template_kwargs"]["enable_thinking"] is False
    assert engine.sampling == {
        "temperature": 0,
        "max_tokens": 9,
        "stop": ["."],
        "top_k": 5,
        "structured_outputs": {"json": {"type": "object"}},
        "output_kind": "delta",
    }


@pytest.mark.parametrize("finish", ["length", "repetition"])
async def test_a_cut_is_visible(llm, engine, finish):
    engine.steps = [("a", finish)]
    assert (await collect(llm())).done.finish_reason == "length"


@pytest.mark.parametrize(
    ("step", "dead", "code", "retryable"),
    [
        (("", "abort"), False, "provider", True),
        (ClientError("too long"), False, "invalid-request", False),
        (QueueOverflowError("busy"), False, "rate-limited", True),
        (RuntimeError(), False, "provider", True),
        (RuntimeError(), True, "provider", False),
    ],
)
async def test_failures_say_whether_to_try_again(llm, engine, step, dead, code, retryable):
    engine.steps, engine.errored = [step], dead
    [failed] = await all_of(llm())
    assert (failed.code, failed.retryable) == (code, retryable)


async def test_leaving_closes_the_engines_stream(llm, engine):
    engine.steps = [("a", None), None]
    events, reading = llm(), asyncio.create_task(collect(llm()))
    await anext(events)
    await until(lambda: engine.open_requests == 2)
    await events.aclose()
    reading.cancel()
    await asyncio.wait([reading])
    assert engine.open_requests == 0


async def test_a_thought_that_the_template_opened_is_reasoning(llm, engine):
    engine.prompt_end, engine.steps = "assistant\n<think>\n", [("Hm</think>Yes", "stop")]
    reply = await collect(llm())
    assert (reply.reasoning, reply.text) == ("Hm", "Yes")
    engine.steps = [("{}", "stop")]
    assert (await collect(llm(json_schema={"type": "object"}))).text == "{}"


async def test_tools_are_refused_by_name(llm):
    [failed] = await all_of(llm(tools=[{"name": "look"}]))
    assert failed.code == "invalid-request"
    assert "tools are not supported" in failed.message


async def test_a_window_that_the_model_lacks_stops_the_start(engine):
    engine.model_config.max_model_len = 2048
    with pytest.raises(SetupError, match="holds 2048 tokens"):
        async with serving({}):
            pass
    assert engine.stopped


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(SetupError, match=r"^vllm-engine:a needs vLLM: .*headwater\[vllm\]'$"):
        check(ModelConfig(id="vllm-engine:a"))


def test_one_copy_of_the_weights_is_downloaded(monkeypatch):
    files = ["model.safetensors", "config.json", "pytorch_model.bin", "onnx/config.json"]
    downloaded = []
    monkeypatch.setattr(hub, "list_files", lambda repo: files)
    monkeypatch.setattr(hub, "download", lambda repo, names: downloaded.extend(names))
    vllm_engine.fetch(ModelConfig(id="vllm-engine:owner/repo"))
    assert downloaded == files[:2]
