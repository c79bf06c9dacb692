"""The agent service."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from serve_app.config import Config
from serve_app.requests import (
    AgentRequest,
    Caller,
    DocumentRagRequest,
    GraphRagRequest,
    PromptRequest,
)
from serve_app.service import Service, Stream


@asynccontextmanager
async def open_service(
    config: Config,
    prompt: Service[PromptRequest],
    document_rag: Service[DocumentRagRequest],
    graph_rag: Service[GraphRagRequest],
) -> AsyncIterator[Service[AgentRequest]]:
    def agent(request: AgentRequest, caller: Caller) -> Stream:
        variables = {"question": request.question}
        question = PromptRequest(id="question", variables=variables, **request.model_settings())
        return prompt(question, caller)

    yield agent
