"""Ollama, on this machine or another."""

from contextlib import nullcontext

from yarl import URL

from serve_app.addresses import WILDCARDS
from serve_app.config import ModelConfig
from serve_app.llm.adapters.base import Opening
from serve_app.llm.adapters.ollama import Ollama
from serve_app.llm.http import Endpoint
from serve_app.llm.vendors.access import Home, below, options_of, web_address

_PORT = 11434


def _read_host(text: str) -> URL:
    """OLLAMA_HOST also tells the server where to listen, so it may be `0.0.0.0` or `:8000`."""
    if "://" in text:
        url = web_address(text)
    else:
        url = web_address(f"http://127.0.0.1{text}" if text[0] == ":" else f"http://{text}")
        url = url.with_port(url.explicit_port or _PORT)
    url = url.with_path(url.path.removesuffix("/v1").removesuffix("/api"), keep_query=True)
    return url.with_host(WILDCARDS.get(host := url.host or "", host))


_HOME = Home("127.0.0.1", ("OLLAMA_HOST",), ("OLLAMA_API_KEY",), read_url=_read_host)


def ollama(model: ModelConfig) -> Opening:
    options_of(model)
    access = _HOME.access(model)
    return nullcontext(Ollama(model, Endpoint(below(access.url, "/api/chat"), access.bearer)))
