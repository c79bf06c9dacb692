"""A local embedding model, as calls that block and use one core each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

# ONNX Runtime reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer

from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.embedding_files import ONNX_FILE, TENSORS_FILE, stated, unusable
from serve_app.knowledge.settings import Pooling

# No token is longer, so the rest of a text need not be looked at.
_TOKEN_CHARACTERS = 100


class Encoder:
    def __init__(self, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        # A pool of its own would spin between calls, on cores that the language model needs.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        with _graph_file(folder) as graph:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self.dimensions: int = self.encode(["A first run"], 32, "mean").shape[1]

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text).ids)

    def encode(self, texts: Sequence[str], window: int, pooling: Pooling) -> Vectors:
        """Reads the first `window` tokens of each text."""
        rows = [self._first_ids(text, window) for text in texts]
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        given = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
        }
        [states] = self._session.run([self._output], {name: given[name] for name in self._inputs})
        pooled = states[:, 0] if pooling == "cls" else states.sum(1, where=mask[:, :, None])
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)

    def _first_ids(self, text: str, window: int) -> list[int]:
        # Half a surrogate pair in one question must not fail the others that share its run.
        start = text[: window * _TOKEN_CHARACTERS].encode(errors="replace").decode()
        tokens = self._tokenizer.encode(start, add_special_tokens=False)
        tokens.truncate(window - self._tokenizer.num_special_tokens_to_add(False))
        return list(self._tokenizer.post_process(tokens).ids)


@cache
def load(folder: Path) -> Encoder:
    """The services of one process share a model."""
    try:
        return Encoder(folder)
    except Exception as error:  # these libraries raise plain exceptions
        raise unusable(str(folder), " ".join(repr(error).split())) from error


@contextmanager
def _graph_file(folder: Path) -> Iterator[Path]:
    if (folder / ONNX_FILE).is_file():
        yield folder / ONNX_FILE
        return
    from serve_app.knowledge.bert_graph import bert_graph

    # A session that is made from bytes would keep them, beside its own copy of the weights.
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        path.write_bytes(bert_graph(folder / TENSORS_FILE, stated(folder, "config.json")))
        yield path
