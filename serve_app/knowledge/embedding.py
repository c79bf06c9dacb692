"""What an embedding model does, and which one the config names. Importing this is cheap."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from serve_app.knowledge.embedding_files import model_folder
from serve_app.knowledge.settings import EmbeddingConfig

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"


class Embedder(Protocol):
    async def dimensions(self) -> int:
        """The length of a vector. May call a provider, so not to be asked while starting."""

    def fits(self, text: str) -> bool:
        """Whether the model reads this text to its end. Blocks."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each passage."""

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each question. These do not wait behind passages."""


def fetch(config: EmbeddingConfig) -> Path | None:
    """A local model's folder, downloaded unless it is cached. Blocks.

    Of a provider's model this only checks the address and the key, and calls nobody.
    """
    if config.provider == "local":
        return model_folder(config.name)
    from serve_app.knowledge.remote_embedder import endpoint_of

    endpoint_of(config)
    return None


@asynccontextmanager
async def open_embedder(config: EmbeddingConfig, quick: bool = False) -> AsyncIterator[Embedder]:
    """With `quick`, a local model's vectors are good enough to search by, but not to store."""
    if config.provider == "local":
        from serve_app.knowledge.local_embedder import LocalEmbedder

        with closing(await asyncio.to_thread(LocalEmbedder, config, quick)) as local:
            yield local
    else:
        from serve_app.knowledge.remote_embedder import RemoteEmbedder

        async with aclosing(RemoteEmbedder(config)) as remote:
            yield remote
