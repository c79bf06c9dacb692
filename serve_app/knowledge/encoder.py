"""A local embedding model, as calls that block and use one core each."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# ONNX Runtime reads this as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import platformdirs
from filelock import FileLock
from tokenizers import Tokenizer

from serve_app.knowledge.embedding import Vectors
from serve_app.knowledge.embedding_files import ONNX_FILE, TENSORS_FILE, stated, unusable
from serve_app.knowledge.settings import Pooling
from serve_app.storage import path_name

# No token is longer, so the rest of a text need not be looked at.
_TOKEN_CHARACTERS = 100
# The number rises when `quantize` changes.
_COPIES = "quantized/v1"
# An ONNX file holds no more.
_MOST_COPIED_BYTES = 2 * 10**9
# The vectors that a copy gives these questions must be this near the model's own.
_LEAST_COSINE = 0.995
_PROBES = ["kiln", "Why did the price of grain fall?", "Name two novels that are set in Lisbon."]
# From these a copy learns the usual sizes of the model's numbers.
_SAMPLES = [
    "tides",
    "Who built the first bridge over the Rhine, and when?",
    "error 503 in gateway.py",
    "What does the report say about interest rates in 2019?",
    "Is the film that Maria Callas starred in older than Vertigo?",
]


class Encoder:
    def __init__(self, folder: Path, graph: Path) -> None:
        options = onnxruntime.SessionOptions()
        # A pool of its own would spin between calls, on cores that the language model needs.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Or 8-bit sums overflow on processors without VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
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
        inputs, mask = self.inputs(texts, window)
        [states] = self._session.run([self._output], inputs)
        pooled = states[:, 0] if pooling == "cls" else states.sum(1, where=mask[:, :, None])
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.float32)

    def inputs(self, texts: Sequence[str], window: int) -> tuple[dict[str, Any], Any]:
        """What the model is given, and which of its places are not padding."""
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
        return {name: given[name] for name in self._inputs}, mask

    def _first_ids(self, text: str, window: int) -> list[int]:
        # Half a surrogate pair in one question must not fail the others that share its run.
        start = text[: window * _TOKEN_CHARACTERS].encode(errors="replace").decode()
        tokens = self._tokenizer.encode(start, add_special_tokens=False)
        tokens.truncate(window - self._tokenizer.num_special_tokens_to_add(False))
        return list(self._tokenizer.post_process(tokens).ids)


@cache
def load(folder: Path, quick: bool = False) -> Encoder:
    """The services of one process share a model. A `quick` one is its 8-bit copy, if it has one."""
    try:
        if quick and (copy := _quick_graph(folder)):
            return Encoder(folder, copy)
        with _graph_file(folder) as graph:
            return Encoder(folder, graph)
    except Exception as error:  # these libraries raise plain exceptions
        raise unusable(str(folder), " ".join(repr(error).split())) from error


def _quick_graph(folder: Path) -> Path | None:
    """Made once for each user. None if the copy strays, or if there is nowhere to keep it."""
    files = [path for path in (folder / ONNX_FILE, folder / TENSORS_FILE) if path.is_file()]
    if sum(path.stat().st_size for path in folder.glob(f"{ONNX_FILE}*")) > _MOST_COPIED_BYTES:
        return None
    source = f"{folder.name} {files[0].resolve()} {files[0].stat().st_mtime_ns}"
    copy = platformdirs.user_cache_path("headwater") / _COPIES / f"{path_name(source)}.onnx"
    try:
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(copy.with_suffix(".lock")):
                if not copy.exists():
                    _make_copy(folder, copy)
    except OSError:
        return None
    return copy if copy.stat().st_size else None


def _make_copy(folder: Path, copy: Path) -> None:
    """An empty file says that this model does not bear it."""
    from serve_app.knowledge.quantizing import quantize

    draft = copy.with_suffix(".part")
    with _graph_file(folder) as graph:
        model = Encoder(folder, graph)
        quantize(graph, draft, [model.inputs([text], 32)[0] for text in _SAMPLES])
    exact, quick = (each.encode(_PROBES, 32, "mean") for each in (model, Encoder(folder, draft)))
    if not (exact * quick).sum(axis=1).min() >= _LEAST_COSINE:
        draft.write_bytes(b"")
    draft.replace(copy)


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
