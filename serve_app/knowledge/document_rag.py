"""The Document RAG service: answers a question from the passages of a collection."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from serve_app.config import Config
from serve_app.events import Sources
from serve_app.knowledge.context import fit, room_for_passages
from serve_app.knowledge.retrieval import open_retriever
from serve_app.requests import Caller, DocumentRagRequest, PromptRequest
from serve_app.service import Service, Stream


@asynccontextmanager
async def open_service(
    config: Config, prompt: Service[PromptRequest]
) -> AsyncIterator[Service[DocumentRagRequest]]:
    async with open_retriever(config) as retriever:

        async def answer(request: DocumentRagRequest, caller: Caller) -> Stream:
            model = config.model_named(request.model)
            room = room_for_passages(model, request.query, request.max_tokens)
            found = await retriever.search(
                caller.workspace, request.collection, request.query, request.doc_limit
            )
            sources = await asyncio.to_thread(fit, found, room)
            yield Sources(sources)
            question = PromptRequest(
                id="document-prompt",
                variables={"query": request.query, "documents": [each.text for each in sources]},
                **request.model_settings(),
            )
            async with aclosing(prompt(question, caller)) as events:
                async for event in events:
                    yield event

        yield answer
