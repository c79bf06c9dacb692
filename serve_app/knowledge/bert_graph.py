"""The ONNX graph of a BERT encoder, for a model that comes as safetensors alone."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


def bert_graph(tensors: Path, config: dict[str, Any]) -> bytes:
    weights = {name.removeprefix("bert."): array for name, array in load_file(tensors).items()}
    heads, width = config["num_attention_heads"], config["hidden_size"]
    graph = _Graph(weights, config.get("layer_norm_eps", 1e-12))
    op, constant = graph.op, graph.constant

    zero, one = constant(0), constant(1)
    positions = op("Range", zero, op("Gather", op("Shape", "input_ids"), one), one)
    state = op("Gather", graph.weight("embeddings.word_embeddings.weight"), "input_ids")
    for table, rows in (("token_type", zero), ("position", positions)):
        looked_up = op("Gather", graph.weight(f"embeddings.{table}_embeddings.weight"), rows)
        state = op("Add", state, looked_up)
    state = graph.normalized(state, "embeddings")

    # Added to the scores of attention, this hides the padding.
    hidden = op("Gather", constant(np.array([-1e9, 0], np.float32)), "attention_mask")
    hidden = op("Unsqueeze", hidden, constant([1, 2]))
    by_head, whole = constant([0, 0, heads, width // heads]), constant([0, 0, width])
    scale = constant(np.array((width // heads) ** -0.5, np.float32))
    swapped = [0, 2, 1, 3]
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        query, key, value = (
            op("Reshape", graph.dense(state, f"{layer}.attention.self.{role}"), by_head)
            for role in ("query", "key", "value")
        )
        query, key = op("Transpose", query, perm=swapped), op("Transpose", key, perm=[0, 2, 3, 1])
        shares = op("Softmax", op("Add", op("Mul", op("MatMul", query, key), scale), hidden))
        mixed = op("MatMul", shares, op("Transpose", value, perm=swapped))
        mixed = op("Reshape", op("Transpose", mixed, perm=swapped), whole)
        state = graph.added(state, mixed, f"{layer}.attention.output")
        widened = op("Gelu", graph.dense(state, f"{layer}.intermediate.dense"))
        state = graph.added(state, widened, f"{layer}.output")
    return graph.serialized(state, width)


class _Graph:
    """Each method adds nodes, and gives the name of their result."""

    def __init__(self, weights: dict[str, Any], epsilon: float) -> None:
        self._weights, self._epsilon = weights, epsilon
        self._model = onnx.ModelProto(ir_version=9, opset_import=[helper.make_opsetid("", 20)])
        self._graph = self._model.graph

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"node{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weight(self, name: str) -> str:
        weight = self._weights.pop(name).astype(np.float32, copy=False)
        # PyTorch keeps a layer's matrix the other way round.
        return self.constant(weight if name.startswith("embeddings.") else weight.T)

    def dense(self, state: str, name: str) -> str:
        product = self.op("MatMul", state, self.weight(f"{name}.weight"))
        return self.op("Add", product, self.weight(f"{name}.bias"))

    def normalized(self, state: str, name: str) -> str:
        scale, bias = (self.weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return self.op("LayerNormalization", state, scale, bias, epsilon=self._epsilon)

    def added(self, state: str, change: str, name: str) -> str:
        return self.normalized(self.op("Add", self.dense(change, f"{name}.dense"), state), name)

    def serialized(self, result: str, width: int) -> bytes:
        declare, shape = helper.make_tensor_value_info, ["texts", "tokens"]
        self._graph.name = "bert"
        for name in ("input_ids", "attention_mask"):
            self._graph.input.append(declare(name, onnx.TensorProto.INT64, shape))
        self._graph.output.append(declare(result, onnx.TensorProto.FLOAT, [*shape, width]))
        return bytes(self._model.SerializeToString())
