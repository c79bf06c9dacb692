"""Vectors from the model that the collections use."""

import asyncio
import base64
import struct
from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.responses import Response

from serve_app.errors import HeadwaterError
from serve_app.events import Failed, Result
from serve_app.gateway.responses import reply_with
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.openai_api.errors import FieldError
from serve_app.openai_api.fields import EmbeddingsBody
from serve_app.openai_api.models import names_of
from serve_app.service import Stream
from serve_app.tokens import estimate_tokens


def model_for(config: EmbeddingConfig, name: str) -> str:
    """Another model's name is refused, since its vectors would not compare with these."""
    if name and name not in names_of(config):
        raise FieldError("model", f"the embedding model here is {config.id}", "not-found")
    return name or config.id


async def embedded(
    events: Stream, body: EmbeddingsBody, model: str
) -> AsyncGenerator[Response, None]:
    vectors: list[list[float]] = []
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Failed):
                raise HeadwaterError.of(event)
            if isinstance(event, Result):
                vectors += event.value
                if body.dimensions not in (None, size := len(vectors[0])):
                    raise FieldError("dimensions", f"the vectors of {model} have {size}")
    yield await asyncio.to_thread(_reply, vectors, body, model)


def _reply(vectors: list[list[float]], body: EmbeddingsBody, model: str) -> Response:
    written = map(_as_base64, vectors) if body.encoding_format == "base64" else vectors
    data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(written)]
    tokens = sum(map(estimate_tokens, body.input))
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return reply_with({"object": "list", "data": data, "model": model, "usage": usage})


def _as_base64(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


class Whole:
    """The wire of a reply that is made already. It lets a hang-up stop the making."""

    def reply(self, message: Response, streaming: bool) -> Response:
        return message

    def chunk(self, message: Response) -> bytes:
        return bytes(message.body)
