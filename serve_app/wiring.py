"""The services, and which of them each one calls."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from serve_app.config import Config
from serve_app.observability.tracing import open_spans
from serve_app.observability.watch import Watcher
from serve_app.requests import (
    AgentRequest,
    Caller,
    DocumentRagRequest,
    GraphRagRequest,
    LibraryRequest,
    LlmRequest,
    ModelRequest,
    PromptRequest,
    SearchRequest,
)
from serve_app.service import Service, Stream, ending_once

Services = Mapping[str, Service[Any]]


@dataclass(frozen=True)
class Blueprint:
    # Named, not imported, so that a replica loads only its own service's libraries.
    module: str
    request: Any
    calls: tuple[str, ...] = ()
    # The service whose stream becomes the rest of this one's, unread.
    passes_on: str | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.calls, self.passes_on) if self.passes_on else self.calls


# Each module has `open_service(config, *needs)`, an async context manager that gives the service.
BLUEPRINTS = {
    "llm": Blueprint("serve_app.llm.service", LlmRequest),
    "prompt": Blueprint("serve_app.prompt.service", PromptRequest, ("llm",), "llm"),
    "library": Blueprint("serve_app.knowledge.library", LibraryRequest, ("prompt",)),
    "document-rag": Blueprint(
        "serve_app.knowledge.document_rag", DocumentRagRequest | SearchRequest, (), "prompt"
    ),
    "graph-rag": Blueprint(
        "serve_app.knowledge.graph_rag", GraphRagRequest | SearchRequest, (), "prompt"
    ),
    "agent": Blueprint(
        "serve_app.agent.service", AgentRequest, ("llm", "document-rag", "graph-rag")
    ),
}


@asynccontextmanager
async def open_one(
    name: str, config: Config, others: Services, onward: Services | None = None
) -> AsyncIterator[Service[Any]]:
    """`onward` has the same services as `others`, in a form that only suits passing them on."""
    blueprint = BLUEPRINTS[name]
    calls = [others[called] for called in blueprint.calls]
    if blueprint.passes_on:
        calls.append((onward or others)[blueprint.passes_on])
    async with (
        open_spans() as spans,
        import_module(blueprint.module).open_service(config, *calls) as service,
    ):
        model = config.service_models.get(name)
        watcher = Watcher(name, config, spans)
        yield ending_once(_preferring(model, service) if model else service, watcher)


def _preferring(model: str, service: Service[Any]) -> Service[Any]:
    def stream(request: object, caller: Caller) -> Stream:
        if isinstance(request, ModelRequest) and not request.model:
            request = request.model_copy(update={"model": model})
        return service(request, caller)

    return stream


@asynccontextmanager
async def in_process(config: Config, *names: str) -> AsyncIterator[Services]:
    """The named services, or all, and those that they call, in this process and without Ray."""
    services: dict[str, Service[Any]] = {}
    async with AsyncExitStack() as stack:

        async def add(name: str) -> None:
            if name not in services:
                for called in BLUEPRINTS[name].needs:
                    await add(called)
                services[name] = await stack.enter_async_context(open_one(name, config, services))

        for name in names or BLUEPRINTS:
            await add(name)
        yield services
