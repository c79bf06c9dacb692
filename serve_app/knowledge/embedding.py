"""What an embedding model does, and which one the config names. Importing this is cheap."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from serve_app import hub
from serve_app.errors import SetupError
from serve_app.knowledge.settings import EmbeddingConfig

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"

MODEL_FILE = "onnx/model.onnx"
_FILES = [MODEL_FILE, "config.json", "tokenizer.json", "tokenizer_config.json"]


class Embedder(Protocol):
    async def dimensions(self) -> int:
        """The length of a vector. May call a provider, so not to be asked while starting."""

    def fits(self, text: str) -> bool:
        """Whether the model reads this text to its end. Blocks."""

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each passage."""

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each question. These do not wait behind passages."""


def fetch(config: EmbeddingConfig) -> Path:
    """The model's folder, downloaded unless it is cached. Blocks."""
    provider, _, name = config.id.partition(":")
    if provider != "local":
        raise SetupError(f"the embedding model must be local:NAME, not {config.id}")
    folder = hub.download(name, _FILES)
    if missing := [file for file in _FILES if not (folder / file).is_file()]:
        raise SetupError(f"{name} cannot be the embedding model: it has no {', '.join(missing)}")
    return folder


@asynccontextmanager
async def open_embedder(config: EmbeddingConfig) -> AsyncIterator[Embedder]:
    from serve_app.knowledge.local_embedder import LocalEmbedder

    with closing(await asyncio.to_thread(lambda: LocalEmbedder(fetch(config)))) as embedder:
        yield embedder
