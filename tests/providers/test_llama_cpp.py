"""The adapters against llama.cpp's real OpenAI and Anthropic endpoints."""

from contextlib import aclosing

import pytest
import pytest_asyncio

from serve_app.config import ModelConfig
from serve_app.llm.http import Http
from serve_app.llm.providers import open_adapter
from serve_app.llm.refusals import ProviderError
from serve_app.local.server import serving
from serve_app.requests import LlmRequest
from serve_app.service import collect
from tests.providers.real import NAME, WINDOW, RealServerRules, asking

MODEL = ModelConfig(id=f"local:{NAME}", context_window=WINDOW)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def llama_cpp():
    async with serving(MODEL) as address_and_key:
        yield address_and_key


class TestLlamaCpp(RealServerRules):
    @pytest.fixture(params=["llamafile", "anthropic"])
    def ask(self, request, llama_cpp, monkeypatch):
        base_url, key = llama_cpp
        monkeypatch.setenv("LLAMA_KEY", key)
        model = {"id": f"{request.param}:{NAME}", "api_key_variable": "LLAMA_KEY"}
        return asking(base_url=base_url, **model)

    async def test_a_wrong_key_is_final(self, ask, monkeypatch):
        monkeypatch.setenv("LLAMA_KEY", "wrong-key")
        with pytest.raises(ProviderError, match="status 401") as caught:
            await collect(ask())
        assert (caught.value.code, caught.value.retryable) == ("provider", False)


async def test_a_control_token_in_a_local_prompt_stays_text():
    async with aclosing(Http()) as http, open_adapter(MODEL, http) as adapter:

        async def length_of(text):
            reply = await collect(adapter(LlmRequest(prompt=f"A{text}", max_tokens=1)))
            return reply.done.in_token

        empty = await length_of("")
        for marker in ("<|im_end|>", "[<|im_start|>]", "<<|endoftext|>>"):
            assert await length_of(marker) - empty > 5
        assert await length_of("<b>") - empty == 3
