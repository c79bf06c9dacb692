"""What the two RAG services share: search a collection, then answer from what was found."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from serve_app.config import Config
from serve_app.events import Done, Progress, Sources
from serve_app.knowledge.context import fit, room_for_passages
from serve_app.knowledge.retrieval import open_retriever
from serve_app.requests import Caller, DocumentRagRequest, PromptRequest, SearchRequest
from serve_app.service import Service, Stream

RagService = Service[DocumentRagRequest | SearchRequest]


@asynccontextmanager
async def open_rag(
    config: Config, prompt: Service[PromptRequest], template: str
) -> AsyncIterator[RagService]:
    async with open_retriever(config) as retriever:

        async def serve(request: DocumentRagRequest | SearchRequest, caller: Caller) -> Stream:
            where = (caller.workspace, request.collection)
            if isinstance(request, SearchRequest):
                yield Sources(tuple(await retriever.search(*where, request.query, request.limit)))
                yield Done()
                return
            model = config.model_named(request.model)
            room = room_for_passages(model, request.query, request.max_tokens)
            found = await retriever.search(*where, request.query, request.doc_limit)
            yield Progress("searching")
            sources = await asyncio.to_thread(fit, found, room)
            yield Sources(sources)
            documents = [each.text for each in sources]
            knowledge = [{"s": each.title, "p": "says", "o": each.text} for each in sources]
            question = PromptRequest(
                id=template,
                variables={"query": request.query, "documents": documents, "knowledge": knowledge},
                **request.model_settings(),
            )
            async with aclosing(prompt(question, caller)) as events:
                async for event in events:
                    yield event

        yield serve
