"""The ways of asking a server. Each module has `connect(options)`, which gives an `Ask`."""

from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import Any

from benchmarks.tally import Broken, Reader

SERVICES = ("text-completion", "prompt", "document-rag", "graph-rag", "agent")
# Imported on use, so that a load carries no library of another interface.
MODULES = {
    "sse": "http",
    "ws": "websocket",
    "openai": "http",
    "client": "client",
    "handle": "handle",
    "pulsar": "bus",
    "cli": "command",
}

Message = dict[str, Any]
# Sends a question, and feeds the answer to the reader until it ends.
Ask = Callable[[str, Reader], Awaitable[None]]


def connect(options: Namespace) -> AbstractAsyncContextManager[Ask]:
    module = import_module(f"{__name__}.{MODULES[options.api]}")
    connection: AbstractAsyncContextManager[Ask] = module.connect(options)
    return connection


def fields_of(options: Namespace, question: str) -> Message:
    """The service's request."""
    fields: Message
    match options.service:
        case "text-completion":
            fields = {"system": "", "prompt": question}
        case "prompt":
            fields = {"id": "question", "variables": {"question": question}}
        case "agent":
            fields = {"question": question}
        case _:
            fields = {"query": question}
    return fields | dict(options.field)


def text_of(message: Message) -> str:
    """The text in a message of OpenAI's or of TrustGraph's."""
    get = message.get
    if get("error"):
        raise Broken(message["error"])
    if choices := get("choices"):
        message = choices[0].get("delta") or choices[0].get("message") or {}
        return message.get("content") or ""
    return get("chunk") or get("content") or get("text") or get("response") or get("answer") or ""
