"""The real 135M model, as converted."""

import asyncio
import json
import subprocess
import sys
from contextlib import aclosing

import aiohttp
import pytest
import pytest_asyncio
import xllamacpp

from serve_app.config import Config, ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Text
from serve_app.local.files import fetch
from serve_app.local.server import SLOTS, serving
from serve_app.requests import Caller, LlmRequest, Tool
from serve_app.service import collect
from serve_app.wiring import in_process

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = f"local:{NAME}"
WINDOW = 256
ENDLESS = {"type": "array", "items": {"type": "integer"}, "minItems": 500}

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ask():
    config = Config.checked({"model": MODEL, "models": {MODEL: {"context_window": WINDOW}}})
    async with in_process(config, "llm") as services:
        yield lambda prompt, **more: services["llm"](
            LlmRequest(prompt=prompt, temperature=0, **more), Caller()
        )


async def test_it_answers_and_stops(ask):
    reply = await collect(ask("What is the capital of France?"))
    assert "Paris" in reply.text
    assert "<|" not in reply.text
    assert (reply.done.finish_reason, reply.done.in_token) == ("stop", 37)
    assert reply.done.out_token > 0


async def test_a_schema_constrains_it_and_any_text_survives(ask):
    value = {"greeting": "Grüße 日本語 🙂"}
    properties = {"greeting": {"const": value["greeting"]}}
    schema = {"properties": properties, "required": ["greeting"], "additionalProperties": False}
    assert json.loads((await collect(ask("Say hello", json_schema=schema))).text) == value


async def test_tools_that_its_template_lacks_may_be_offered_but_not_demanded(ask):
    asked = {"tools": [Tool(name="weather")], "max_tokens": 12}
    for choice in (None, "auto", "none"):
        reply = await collect(ask("What is the capital of France?", tool_choice=choice, **asked))
        assert "Paris" in reply.text
    with pytest.raises(HeadwaterError, match="template has no tools, so tool_choice") as caught:
        await collect(ask("Is it raining?", tool_choice="required", **asked))
    assert caught.value.code == "invalid-request"


async def test_it_takes_over_a_chat_in_which_another_model_called_a_tool(ask):
    messages = [
        {"role": "user", "content": "Is it raining?"},
        {"role": "assistant", "tool_calls": [{"id": "a", "name": "weather"}]},
        {"role": "tool", "tool_call_id": "a", "content": "Rain"},
    ]
    reply = await collect(ask("", messages=messages, tools=[Tool(name="weather")], max_tokens=4))
    assert reply.text


WITH_TOOLS = """{% for tool in tools or [] %}{{ tool | tojson }}
{% endfor %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


async def test_a_template_that_has_tools_is_given_them(monkeypatch):
    def with_tools(params, start=xllamacpp.Server):
        params.chat_template = WITH_TOOLS
        return start(params)

    monkeypatch.setattr(xllamacpp, "Server", with_tools)
    async with in_process(Config.checked({"model": MODEL}), "llm") as services:
        sizes = []
        for tools in ([], [Tool(name="weather")]):
            request = LlmRequest(prompt="Hi", tools=tools, tool_choice="required", max_tokens=1)
            sizes.append((await collect(services["llm"](request, Caller()))).done.in_token)
    assert sizes[0] < sizes[1]


async def test_an_oversized_prompt_is_refused(ask):
    with pytest.raises(HeadwaterError, match=f"exceeds .*{WINDOW} tokens") as caught:
        await collect(ask("word " * WINDOW))
    assert caught.value.code == "invalid-request"


async def test_an_endless_answer_ends_with_the_window(ask):
    done = (await collect(ask("word " * 200, json_schema=ENDLESS))).done
    assert done.finish_reason == "length"
    assert done.in_token + done.out_token == WINDOW


async def test_only_the_key_opens_it_and_it_stops_on_exit():
    async with serving(ModelConfig(id=MODEL)) as (url, _):
        assert url.startswith("http://127.0.0.1:")
        async with aiohttp.request("POST", f"{url}/chat/completions", json={}) as response:
            assert response.status == 401
    with pytest.raises(aiohttp.ClientConnectorError):
        async with aiohttp.request("GET", url):
            pass


async def test_hanging_up_frees_the_slot():
    """A slot that went on would write some 8,000 tokens, which takes minutes."""
    config = Config.checked({"model": MODEL, "models": {MODEL: {"context_window": 8192}}})
    request = LlmRequest(prompt="Count", json_schema=ENDLESS | {"minItems": 1900})
    async with in_process(config, "llm") as services, asyncio.timeout(45):
        for _ in range(SLOTS + 1):
            async with aclosing(services["llm"](request, Caller())) as events:
                while not isinstance(await anext(events), Text):
                    pass


async def test_what_cannot_be_served_is_refused_at_the_start(tmp_path):
    with pytest.raises(SetupError, match="holds 8192 tokens"):
        async with serving(ModelConfig(id=MODEL, context_window=8200)):
            pass
    cut = tmp_path / "cut.gguf"
    with fetch(NAME).open("rb") as whole:
        cut.write_bytes(whole.read(5_000_000))
    with pytest.raises(SetupError, match="cannot load"):
        async with serving(ModelConfig(id=f"local:{cut}")):
            pass


LEAVE_MID_ANSWER = f"""
import asyncio, aiohttp
from serve_app.config import ModelConfig
from serve_app.local.server import serving
async def main():
    body = {{"prompt": "Once", "stream": True, "ignore_eos": True}}
    async with aiohttp.ClientSession() as http, serving(ModelConfig(id={MODEL!r})) as (url, key):
        reply = await http.post(url + "/completions", json=body, headers={{"x-api-key": key}})
        assert (await reply.content.readline()).startswith(b"data:")
asyncio.run(main())
"""


async def test_the_process_exits_quietly_in_the_middle_of_an_answer():
    command = [sys.executable, "-c", LEAVE_MID_ANSWER]
    ended = await asyncio.to_thread(subprocess.run, command, capture_output=True, timeout=25)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")
