"""Runs a real engine, if vLLM is installed and VLLM_TEST_MODEL names a chat model.

VLLM_TEST_OPTIONS may hold its engine arguments as JSON.
"""

import asyncio
import json
import os
from contextlib import aclosing
from importlib.util import find_spec

import pytest
import pytest_asyncio

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Text
from serve_app.requests import Caller, LlmRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.wire import until

MODEL = os.environ.get("VLLM_TEST_MODEL")
pytestmark = [
    pytest.mark.skipif(not (MODEL and find_spec("vllm")), reason="needs vllm and VLLM_TEST_MODEL"),
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.timeout(900),
]
COUNT = [
    {"role": "user", "content": "Count from 1 to 100, with commas: 1, 2, 3, 4,"},
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running():
    from vllm.v1.engine.async_llm import AsyncLLM

    engines, start = [], AsyncLLM.from_engine_args
    options = json.loads(os.environ.get("VLLM_TEST_OPTIONS", "{}"))
    model = {"id": f"vllm-engine:{MODEL}", "context_window": 512, "options": options}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            AsyncLLM, "from_engine_args", lambda a: engines.append(start(a)) or engines[0]
        )
        async with in_process(
            Config.checked({"model": "m", "models": {"m": model}}), "llm"
        ) as all_:
            yield all_["llm"], engines[0]


@pytest.fixture
def llm(running):
    return lambda **fields: running[0](LlmRequest(temperature=0, **fields), Caller())


async def test_it_answers_through_the_chat_template(llm):
    reply = await collect(llm(prompt="What is the capital of France? Answer in one sentence."))
    assert reply.text.count("Paris") == 1
    assert reply.done.finish_reason == "stop"
    assert reply.done.in_token > 15


async def test_the_token_limit_and_stop_words_hold(llm):
    whole = await collect(llm(messages=COUNT, max_tokens=20))
    assert (whole.done.finish_reason, whole.done.out_token) == ("length", 20)
    word = whole.text[10:14]
    stopped = await collect(llm(messages=COUNT, max_tokens=20, stop=[word]))
    assert (stopped.text, stopped.done.finish_reason) == (whole.text.partition(word)[0], "stop")


async def test_a_schema_binds_the_answer(llm):
    city = {"city": {"enum": ["Oslo", "Lima"]}}
    schema = {"type": "object", "properties": city, "required": ["city"]}
    schema["additionalProperties"] = False
    reply = await collect(llm(prompt="Name a city, in JSON.", json_schema=schema, max_tokens=40))
    assert json.loads(reply.text)["city"] in ("Oslo", "Lima")


@pytest.mark.parametrize(
    "fields", [{"prompt": "word " * 600}, {"prompt": "Hi", "json_schema": {"type": "nonsense"}}]
)
async def test_a_bad_request_is_refused(llm, fields):
    with pytest.raises(HeadwaterError) as caught:
        await collect(llm(**fields))
    assert caught.value.code == "invalid-request"


async def test_leaving_aborts_the_request(llm, running):
    requests = running[1].output_processor
    async with aclosing(llm(messages=COUNT)) as events:
        while type(await anext(events)) is not Text:
            pass
        assert requests.has_unfinished_requests()
    assert not requests.has_unfinished_requests()

    reading = asyncio.create_task(collect(llm(messages=COUNT)))
    await until(requests.has_unfinished_requests)
    reading.cancel()
    await asyncio.wait([reading])
    assert not requests.has_unfinished_requests()
