"""A model that llama.cpp runs inside this process."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from serve_app.config import ModelConfig
from serve_app.llm.adapters.base import Adapter, Opening
from serve_app.llm.adapters.chat_completions import ChatCompletions, Dialect
from serve_app.llm.adapters.turns import Json
from serve_app.llm.http import Endpoint
from serve_app.llm.refusals import ProviderError
from serve_app.llm.vendors.access import options_of
from serve_app.llm.vendors.compatible import CHAT_PATH
from serve_app.requests import LlmRequest

# Two patterns, since either kind of bracket may stand inside the other.
_MARKERS = _ANGLED, _SQUARE = re.compile(r"<[^<>\s]{1,60}>"), re.compile(r"\[[^\[\]\s]{1,60}\]")
_ZERO_WIDTH_SPACE = "\u200b"


def local(model: ModelConfig) -> Opening:
    options_of(model)
    return _open(model)


@asynccontextmanager
async def _open(model: ModelConfig) -> AsyncIterator[Adapter]:
    from serve_app.local.server import serving

    async with serving(model) as (base_url, key):
        # It hangs up after a stream, whatever it announces.
        headers = {"authorization": f"Bearer {key}", "connection": "close"}
        dialect = Dialect(escape=_defusing(await _control_tokens(URL(base_url), headers)))
        kind = ChatCompletions if await _calls_tools(URL(base_url), headers) else _WithoutTools
        yield kind(model, Endpoint(URL(base_url + CHAT_PATH), headers), dialect)


class _WithoutTools(ChatCompletions):
    """Chat applications offer their tools unasked, and an answer that calls none honours `auto`."""

    def fields(self, request: LlmRequest) -> Json:
        if request.tools and request.tool_choice == "required":
            cause = "its chat template has no tools, so tool_choice cannot demand a call"
            raise ProviderError("invalid-request", cause)
        return super().fields(request.model_copy(update={"tools": []}))


async def _calls_tools(base_url: URL, headers: dict[str, str]) -> bool:
    """llama.cpp takes tools that the chat template has no place for, and says nothing."""
    async with aiohttp.request("GET", base_url.with_path("/props"), headers=headers) as reply:
        template = (await reply.json())["chat_template_caps"]
    return bool(template["supports_tool_calls"])


def _defusing(control_tokens: set[str]) -> Callable[[str], str]:
    """llama.cpp tokenizes a filled-in chat template whole, so a text could end its own turn."""

    def defuse(found: re.Match[str]) -> str:
        marker = found[0]
        return marker[0] + _ZERO_WIDTH_SPACE + marker[1:] if marker in control_tokens else marker

    return lambda text: _SQUARE.sub(defuse, _ANGLED.sub(defuse, text))


async def _control_tokens(base_url: URL, headers: dict[str, str]) -> set[str]:
    """The markers in the vocabulary that are one token only when control tokens are looked for."""
    async with aiohttp.ClientSession(base_url.origin(), headers=headers) as server:

        async def ask(path: str, **body: Any) -> Any:
            async with server.request("POST" if body else "GET", path, json=body or None) as reply:
                return await reply.json()

        async def pieces(text: str, special: bool) -> set[str]:
            reply = await ask("/tokenize", content=text, with_pieces=True, parse_special=special)
            return {str(token["piece"]) for token in reply["tokens"]}

        size = (await ask("/v1/models"))["data"][0]["meta"]["n_vocab"]
        vocabulary = (await ask("/detokenize", tokens=list(range(size))))["content"]
        markers = "\n".join({m for pattern in _MARKERS for m in pattern.findall(vocabulary)})
        return await pieces(markers, True) - await pieces(markers, False)
