"""The agent service: answers a question in steps, with tools."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from serve_app.agent.run import run
from serve_app.agent.tools.services import ServiceTools
from serve_app.agent.tools.toolbox import Toolbox
from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.prompt import service as prompts
from serve_app.requests import AgentRequest, DocumentRagRequest, GraphRagRequest, LlmRequest
from serve_app.service import Service, ending_once
from serve_app.stored.store import Store


@asynccontextmanager
async def open_service(
    config: Config,
    llm: Service[LlmRequest],
    document_rag: Service[DocumentRagRequest],
    graph_rag: Service[GraphRagRequest],
) -> AsyncIterator[Service[AgentRequest]]:
    settings = config.agent
    for model in [*settings.step_formats, *(getattr(t, "model", None) for t in settings.tools)]:
        if model and model not in config.models:
            raise SetupError(
                f"the agent's config names the model {model!r}, which is not in models"
            )
    # The prompt service runs in this process, which spares every step and token a hop.
    async with prompts.open_service(config, llm) as rendering:
        prompt = ending_once(rendering)
        services = ServiceTools(config, prompt, document_rag, graph_rag)
        async with aclosing(Toolbox(settings, services, Store(config.data))) as toolbox:
            await toolbox.open()
            yield partial(run, config, prompt, toolbox)
