"""Runs an ONNX embedding model on this machine."""

import asyncio
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

# ONNX Runtime reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from fastembed.common.utils import available_core_count

from serve_app.knowledge.embedding import MODEL_FILE, Vectors

# Sentence models accept more tokens than they were trained on, and embed those badly.
_TRAINED_TOKENS = 256


class LocalEmbedder:
    """Embeds each text on one core, and several texts at once.

    That needs no padding, and leaves ONNX Runtime without a pool of its own, whose threads
    would spin between calls on the cores that the language model needs.
    """

    def __init__(self, folder: Path) -> None:
        self._model = _load(folder)
        accepted = json.loads((folder / "tokenizer_config.json").read_bytes())["model_max_length"]
        # Counts stop at the accepted length, so a text of just that count may have been cut.
        self._window: int = min(_TRAINED_TOKENS, accepted - 1)
        self._threads = ThreadPoolExecutor(available_core_count(), "embedding")

    async def dimensions(self) -> int:
        return self._model.embedding_size

    def fits(self, text: str) -> bool:
        return self._model.token_count(text) <= self._window

    async def embed(self, texts: Sequence[str]) -> Vectors:
        loop = asyncio.get_running_loop()
        jobs = (loop.run_in_executor(self._threads, self._embed_one, text) for text in texts)
        return np.stack(await asyncio.gather(*jobs))

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        return await self.embed(texts)

    def _embed_one(self, text: str) -> Vectors:
        [vector] = self._model.embed([text])
        return np.asarray(vector, np.float32)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


@cache
def _load(folder: Path) -> TextEmbedding:
    name = str(folder)
    TextEmbedding.add_custom_model(
        name,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=name),
        dim=json.loads((folder / "config.json").read_bytes())["hidden_size"],
        model_file=MODEL_FILE,
    )
    return TextEmbedding(name, cache_dir=name, specific_model_path=name, threads=1)
