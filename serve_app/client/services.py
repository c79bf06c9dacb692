"""A client for each service, with the calls of TrustGraph's Python API.

A call's `timeout` is the seconds to wait for the next chunk, or without streaming for the answer.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Unpack

from serve_app.client.asynchronous import AsyncClient, AsyncStream
from serve_app.client.blocking import Client
from serve_app.client.calls import AgentOptions, GraphOptions, ModelOptions, RagOptions
from serve_app.client.replies import text_of
from serve_app.events import Event, Result

ChunkCallback = Callable[[str], Awaitable[object]]
_DEFAULT_USER = "trustgraph"


class _ServiceClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        workspace: str | None = None,
        flow: str | None = None,
    ) -> None:
        """The arguments are those of `Client`."""
        self._blocking = Client(url, token=token, workspace=workspace, flow=flow)
        self._async = AsyncClient(url, token=token, workspace=workspace, flow=flow)

    def _client(
        self, timeout: float | None, streaming: bool = True, user: str = _DEFAULT_USER
    ) -> AsyncClient:
        return self._async._varied(timeout, streaming, None if user == _DEFAULT_USER else user)


class LlmClient(_ServiceClient):
    def request(
        self,
        system: str,
        prompt: str,
        timeout: float | None = 300,
        streaming: bool = False,
        **options: Unpack[ModelOptions],
    ) -> str:
        """Blocks, and returns the whole answer."""
        client = self._blocking._varied(timeout, streaming)
        return client.llm(prompt, system=system, **options).text()

    async def request_stream(
        self, system: str, prompt: str, timeout: float | None = 300, **options: Unpack[ModelOptions]
    ) -> AsyncGenerator[str, None]:
        """Yields the answer's pieces."""
        stream = self._client(timeout).llm(prompt, system=system, **options)
        async with aclosing(aiter(stream)) as events:
            async for event in events:
                if chunk := text_of(event):
                    yield chunk


class PromptClient(_ServiceClient):
    def request(
        self,
        id: str,
        variables: Mapping[str, Any] | None = None,
        timeout: float | None = 300,
        streaming: bool = False,
        **options: Unpack[ModelOptions],
    ) -> Any:
        """Blocks, and returns the whole answer: text, or the value of a JSON template."""
        events = list(self._blocking._varied(timeout, streaming).prompt(id, variables, **options))
        results = [event.value for event in events if isinstance(event, Result)]
        return results[-1] if results else "".join(map(text_of, events))

    async def request_stream(
        self,
        id: str,
        variables: Mapping[str, Any] | None = None,
        timeout: float | None = 300,
        **options: Unpack[ModelOptions],
    ) -> AsyncGenerator[str, None]:
        """Yields the answer's pieces. A JSON template gives one, which is JSON text."""
        stream = self._client(timeout).prompt(id, variables, **options)
        async with aclosing(aiter(stream)) as events:
            async for event in events:
                if chunk := text_of(event):
                    yield chunk

    async def kg_prompt(
        self,
        query: str,
        kg: Iterable[tuple[str, str, str]],
        timeout: float | None = 300,
        streaming: bool = False,
        chunk_callback: ChunkCallback | None = None,
        **options: Unpack[ModelOptions],
    ) -> str:
        """The answer from these (subject, predicate, object) statements."""
        variables = {"query": query, "knowledge": [{"s": s, "p": p, "o": o} for s, p, o in kg]}
        stream = self._client(timeout, streaming).prompt("kg-prompt", variables, **options)
        return await _text(stream, chunk_callback if streaming else None)

    async def document_prompt(
        self,
        query: str,
        documents: Iterable[str],
        timeout: float | None = 300,
        streaming: bool = False,
        chunk_callback: ChunkCallback | None = None,
        **options: Unpack[ModelOptions],
    ) -> str:
        """The answer from these texts."""
        texts = [documents] if isinstance(documents, str) else list(documents)
        variables = {"query": query, "documents": texts}
        stream = self._client(timeout, streaming).prompt("document-prompt", variables, **options)
        return await _text(stream, chunk_callback if streaming else None)


class DocumentRagClient(_ServiceClient):
    async def query(
        self,
        query: str,
        user: str = _DEFAULT_USER,
        collection: str = "default",
        *,
        timeout: float | None = 300,
        streaming: bool = False,
        chunk_callback: ChunkCallback | None = None,
        **options: Unpack[RagOptions],
    ) -> str:
        """The whole answer. With `streaming`, the callback is awaited for each piece of it."""
        client = self._client(timeout, streaming, user)
        stream = client.document_rag(query, collection=collection, **options)
        return await _text(stream, chunk_callback if streaming else None)

    def query_stream(
        self,
        query: str,
        user: str = _DEFAULT_USER,
        collection: str = "default",
        *,
        timeout: float | None = 300,
        **options: Unpack[RagOptions],
    ) -> AsyncStream:
        """The answer's events, with its `Sources`."""
        client = self._client(timeout, user=user)
        return client.document_rag(query, collection=collection, **options)


class GraphRagClient(_ServiceClient):
    async def query(
        self,
        query: str,
        user: str = _DEFAULT_USER,
        collection: str = "default",
        *,
        timeout: float | None = 300,
        streaming: bool = False,
        chunk_callback: ChunkCallback | None = None,
        **options: Unpack[GraphOptions],
    ) -> str:
        """The whole answer. With `streaming`, the callback is awaited for each piece of it."""
        client = self._client(timeout, streaming, user)
        stream = client.graph_rag(query, collection=collection, **options)
        return await _text(stream, chunk_callback if streaming else None)

    def query_stream(
        self,
        query: str,
        user: str = _DEFAULT_USER,
        collection: str = "default",
        *,
        timeout: float | None = 300,
        **options: Unpack[GraphOptions],
    ) -> AsyncStream:
        """The answer's events, with its `Sources`."""
        return self._client(timeout, user=user).graph_rag(query, collection=collection, **options)


class AgentClient(_ServiceClient):
    async def agent_stream(
        self,
        question: str,
        user: str = _DEFAULT_USER,
        collection: str = "default",
        *,
        timeout: float | None = 300,
        **options: Unpack[AgentOptions],
    ) -> AsyncGenerator[Event, None]:
        """Yields `Thought`, `Action` and `Observation` events, then the answer's `Text`."""
        stream = self._client(timeout, user=user).agent(question, collection=collection, **options)
        async with aclosing(aiter(stream)) as events:
            async for event in events:
                yield event


async def _text(stream: AsyncStream, callback: ChunkCallback | None) -> str:
    chunks = []
    # A traceback would keep the stream open, if the callback raised.
    async with aclosing(aiter(stream)) as events:
        async for event in events:
            if chunk := text_of(event):
                chunks.append(chunk)
                if callback is not None:
                    await callback(chunk)
    return "".join(chunks)
