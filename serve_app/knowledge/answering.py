"""What the two RAG services share: search a collection, then answer from what was found."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

from serve_app.config import Config
from serve_app.conversation import instructions, latest_turns, tokens_of
from serve_app.events import Done, Sources
from serve_app.knowledge.context import fit, room_for_passages, tokens_in
from serve_app.knowledge.retrieval import open_retriever
from serve_app.requests import Caller, DocumentRagRequest, Message, PromptRequest, SearchRequest
from serve_app.service import Service, Stream
from serve_app.tokens import estimate_tokens

RagService = Service[DocumentRagRequest | SearchRequest]


@asynccontextmanager
async def open_rag(
    config: Config, prompt: Service[PromptRequest], kind: type[DocumentRagRequest], template: str
) -> AsyncIterator[RagService]:
    """`kind` is the request that a search stands for, with its default limits."""
    async with open_retriever(config) as retriever:

        async def search(request: SearchRequest, caller: Caller) -> Stream:
            asked = kind(
                query=request.query, collection=request.collection, doc_limit=request.limit
            )
            async with aclosing(retriever.find(caller.workspace, asked)) as events:
                async for event in events:
                    if isinstance(event, Sources):
                        yield event
            yield Done()

        async def answer(request: DocumentRagRequest, caller: Caller) -> Stream:
            model = config.model_named(request.model)
            asked = estimate_tokens(request.query)
            if system := instructions(request.messages):
                asked += await asyncio.to_thread(tokens_of, system)
            room = room_for_passages(model, asked, request.max_tokens)
            async with aclosing(retriever.find(caller.workspace, request)) as events:
                async for event in events:
                    if isinstance(event, Sources):
                        given, turns = await asyncio.to_thread(_share, room, event, request)
                        event = given
                    yield event
            question = PromptRequest(
                id=template,
                variables=_variables(request.query, given),
                earlier=system + turns,
                **request.model_settings(),
            )
            async with aclosing(prompt(question, caller)) as events:
                async for event in events:
                    yield event

        yield (
            lambda request, caller: (
                search(request, caller)
                if isinstance(request, SearchRequest)
                else answer(request, caller)
            )
        )


def _share(room: int, found: Sources, request: DocumentRagRequest) -> tuple[Sources, list[Message]]:
    """Earlier turns may claim a third of the room, and take any that the passages leave."""
    given = fit(found, room - tokens_of(latest_turns(request.messages, room // 3)))
    return given, latest_turns(request.messages, room - tokens_in(given))


def _variables(query: str, given: Sources) -> dict[str, Any]:
    documents = [each.text for each in given.sources]
    triples = [{"s": t.s, "p": t.p, "o": t.o, "source": t.source} for t in given.triples]
    # A template written for TrustGraph reads `knowledge` alone, so that holds the passages too.
    said = [{"s": f"[{n}]", "p": "says", "o": t, "source": n} for n, t in enumerate(documents, 1)]
    return {"query": query, "documents": documents, "triples": triples, "knowledge": said + triples}
