"""Headwater's client, requests and events. Nothing in this package imports Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from serve_app.client import Client as Client
    from serve_app.client import Disconnected as Disconnected
    from serve_app.client import Stream as Stream
    from serve_app.client import Unreachable as Unreachable
    from serve_app.client.asynchronous import AsyncClient as AsyncClient
    from serve_app.client.asynchronous import AsyncStream as AsyncStream
    from serve_app.client.services import AgentClient as AgentClient
    from serve_app.client.services import DocumentRagClient as DocumentRagClient
    from serve_app.client.services import GraphRagClient as GraphRagClient
    from serve_app.client.services import LlmClient as LlmClient
    from serve_app.client.services import PromptClient as PromptClient
    from serve_app.errors import HeadwaterError as HeadwaterError
    from serve_app.events import Action as Action
    from serve_app.events import Done as Done
    from serve_app.events import Event as Event
    from serve_app.events import Failed as Failed
    from serve_app.events import Hop as Hop
    from serve_app.events import Observation as Observation
    from serve_app.events import Progress as Progress
    from serve_app.events import Reasoning as Reasoning
    from serve_app.events import Result as Result
    from serve_app.events import Source as Source
    from serve_app.events import Sources as Sources
    from serve_app.events import Started as Started
    from serve_app.events import Text as Text
    from serve_app.events import Thought as Thought
    from serve_app.events import ToolCall as ToolCall
    from serve_app.events import Triple as Triple
    from serve_app.requests import AgentRequest as AgentRequest
    from serve_app.requests import Caller as Caller
    from serve_app.requests import DeleteRequest as DeleteRequest
    from serve_app.requests import DocumentRagRequest as DocumentRagRequest
    from serve_app.requests import GraphRagRequest as GraphRagRequest
    from serve_app.requests import IngestRequest as IngestRequest
    from serve_app.requests import ListRequest as ListRequest
    from serve_app.requests import LlmRequest as LlmRequest
    from serve_app.requests import Message as Message
    from serve_app.requests import PromptRequest as PromptRequest
    from serve_app.requests import SearchRequest as SearchRequest
    from serve_app.requests import Tool as Tool
else:
    # Each name is imported on first use: the command line cannot afford pydantic.
    _EXPORTS = {
        "client": "Client Disconnected Stream Unreachable",
        "client.asynchronous": "AsyncClient AsyncStream",
        "client.services": "AgentClient DocumentRagClient GraphRagClient LlmClient PromptClient",
        "errors": "HeadwaterError",
        "events": "Action Done Event Failed Hop Observation Progress Reasoning Result Source "
        "Sources Started Text Thought ToolCall Triple",
        "requests": "AgentRequest Caller DeleteRequest DocumentRagRequest GraphRagRequest "
        "IngestRequest ListRequest LlmRequest Message PromptRequest SearchRequest Tool",
    }
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
