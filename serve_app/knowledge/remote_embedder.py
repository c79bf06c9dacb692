"""Embeds through an endpoint that speaks OpenAI's embeddings API."""

import asyncio
import random
from collections.abc import Iterator, Sequence

import aiohttp
import msgspec
import numpy as np

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.llm.http import CONNECT_SECONDS, Endpoint, secrets_in
from serve_app.llm.refusals import ProviderError, refusal
from serve_app.llm.vendors.compatible import openai_endpoint
from serve_app.tokens import estimate_tokens, start_within

FIRST_BACKOFF_SECONDS = 0.5

# OpenAI's own limits, for one input and for all of a request.
_OPENAI_MODELS = ("text-embedding-3-", "text-embedding-ada-")
_OPENAI_WINDOW = 8192
_REQUEST_TOKENS = 300_000
# Some servers cut a long input without a word, and most other models read this much.
_USUAL_WINDOW = 512
_SPECIAL_TOKENS = 4
_PASSAGE_REQUESTS = 4
_LONGEST_WAIT_SECONDS = 60
# Somebody is waiting for the answer to a question.
_QUESTION_RETRIES = 2
_ERROR_CHARACTERS = 500


class _Row(msgspec.Struct):
    embedding: list[float]
    index: int = 0  # a server that is built on protobuf leaves a zero out


class _Reply(msgspec.Struct):
    data: list[_Row]


def endpoint_of(config: EmbeddingConfig) -> Endpoint:
    """Finds the address and the key as for a language model. Raises SetupError without them."""
    model = ModelConfig(
        id=config.id, base_url=config.base_url, api_key_variable=config.api_key_variable
    )
    return openai_endpoint(model, "/embeddings")


class RemoteEmbedder:
    def __init__(self, config: EmbeddingConfig) -> None:
        self._config, self._endpoint = config, endpoint_of(config)
        usual = _OPENAI_WINDOW if config.name.startswith(_OPENAI_MODELS) else _USUAL_WINDOW
        self._room = (config.window or usual) - _SPECIAL_TOKENS
        self._query_prefix = config.query_prefix or ""
        self._passage_prefix = config.passage_prefix or ""
        if max(map(estimate_tokens, (self._query_prefix, self._passage_prefix))) > self._room // 2:
            raise SetupError("an embedding prefix takes over half of embedding.window")
        self._dimensions: int | None = None
        self._turns = asyncio.Semaphore(_PASSAGE_REQUESTS)
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=config.timeout, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def dimensions(self) -> int:
        return self._dimensions or int((await self.embed_queries(["size"])).shape[1])

    def fits(self, text: str) -> bool:
        return estimate_tokens(self._passage_prefix + text) <= self._room

    async def embed(self, texts: Sequence[str]) -> Vectors:
        async def in_turn(batch: list[str]) -> Vectors:
            async with self._turns:
                return await self._request(batch, self._config.retries)

        tasks = [
            asyncio.create_task(in_turn(b)) for b in self._batches(self._passage_prefix, texts)
        ]
        try:
            return await self._joined(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        retries = min(self._config.retries, _QUESTION_RETRIES)
        batches = self._batches(self._query_prefix, texts)
        return await self._joined([await self._request(batch, retries) for batch in batches])

    async def _joined(self, parts: list[Vectors]) -> Vectors:
        return np.concatenate(parts or [np.empty((0, await self.dimensions()), np.float32)])

    def _batches(self, prefix: str, texts: Sequence[str]) -> Iterator[list[str]]:
        size = max(1, min(self._config.batch_size, _REQUEST_TOKENS // self._room))
        for start in range(0, len(texts), size):
            # Only a question is ever cut. The API refuses an empty input.
            batch = texts[start : start + size]
            yield [start_within(prefix + text, self._room) or " " for text in batch]

    async def _request(self, texts: list[str], retries: int) -> Vectors:
        attempt = 0
        while True:
            try:
                return self._vectors(await self._post(texts), len(texts))
            except ProviderError as error:
                backoff = FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(0.5, 1)
                wait = max(min(backoff, _LONGEST_WAIT_SECONDS), error.retry_after or 0)
                if not error.retryable or attempt == retries or wait > _LONGEST_WAIT_SECONDS:
                    raise self._worded(error) from None
            attempt += 1
            await asyncio.sleep(wait)

    async def _post(self, texts: list[str]) -> bytes:
        endpoint = self._endpoint
        try:
            async with self._session.post(
                endpoint.url,
                json={"model": self._config.name, "input": texts, "encoding_format": "float"},
                headers=endpoint.headers,
                proxy=endpoint.proxy,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            # The error's own text may repeat a URL, and that may hold credentials.
            message = f"no reply from {endpoint.url.origin()}: {type(error).__name__}"
            raise ProviderError("provider", message, retryable=True) from None
        if response.status != 200:
            raise refusal(response.status, body, response.headers)
        return body

    def _vectors(self, body: bytes, expected: int) -> Vectors:
        try:
            rows = sorted(msgspec.json.decode(body, type=_Reply).data, key=lambda row: row.index)
        except msgspec.DecodeError as error:
            raise ProviderError("provider", f"the reply holds no embeddings: {error}") from None
        if [row.index for row in rows] != list(range(expected)):
            raise ProviderError("provider", "the reply does not have one vector for each text")
        dimensions = self._dimensions or len(rows[0].embedding)
        if any(len(row.embedding) != dimensions for row in rows):
            raise ProviderError("provider", f"the vectors no longer have {dimensions} dimensions")
        vectors = np.array([row.embedding for row in rows])
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            raise ProviderError("provider", "the reply has an empty vector")
        self._dimensions = dimensions
        return np.asarray(vectors / lengths, np.float32)

    def _worded(self, error: ProviderError) -> HeadwaterError:
        secrets = secrets_in(self._endpoint.url, self._endpoint.headers)
        cause = error.without(secrets).message[:_ERROR_CHARACTERS]
        # What the endpoint calls a bad request is no fault of the user's file or question.
        code = "provider" if error.code == "invalid-request" else error.code
        return HeadwaterError(code, f"embedding model {self._config.id}: {cause}", error.retryable)
