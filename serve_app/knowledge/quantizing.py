"""Turns a model's matrix products into 8-bit ones, which take less than half the time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_RUNTIME = "com.microsoft"
_MOST = 127
_TINY = np.float32(1e-12)
# From this operator set on, the axes of a reduction are an input.
_AXES_AS_INPUT = 18


Array = NDArray[Any]


def quantize(source: Path, target: Path, samples: Sequence[Mapping[str, Array]]) -> None:
    """Each token has a scale of its own, so a text's vector does not depend on its company.

    `samples` are usual inputs of the model.
    """
    model = onnx.load(source)
    uses = Counter(name for node in model.graph.node for name in node.input)
    matrices = {
        each.name: each
        for each in model.graph.initializer
        if len(each.dims) == 2 and each.data_type == each.FLOAT and uses[each.name] == 1
    }
    products = {
        node.output[0]: _Product(node.input[0], matrices[node.input[1]])
        for node in model.graph.node
        if node.op_type == "MatMul" and node.input[1] in matrices
    }
    _Rewriter(model, _balances(model, list(products.values()), samples)).rewrite(products)
    onnx.save(model, target)


class _Product(NamedTuple):
    state: str
    matrix: onnx.TensorProto


def _balances(
    model: onnx.ModelProto, products: list[_Product], samples: Sequence[Mapping[str, Array]]
) -> dict[str, Array]:
    """A few channels of a state are far larger than the rest, which would then round to little.

    So each is divided by a factor, and its weights are multiplied by the same (as in SmoothQuant).
    """
    states, outputs = list(dict.fromkeys(each.state for each in products)), model.graph.output
    own = len(outputs)
    outputs.extend(map(helper.make_empty_tensor_value_info, states))
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    del outputs[own:]
    balances = {}
    for state, *seen in zip(states, *(session.run(states, s) for s in samples), strict=False):
        sizes = np.abs(np.concatenate([each.reshape(-1, each.shape[-1]) for each in seen])).max(0)
        weights = np.hstack([numpy_helper.to_array(p.matrix) for p in products if p.state == state])
        # A channel that the samples happened to leave small must not be blown up.
        sizes = np.maximum(sizes, np.median(sizes))
        balances[state] = np.sqrt((sizes + _TINY) / (np.abs(weights).max(1) + _TINY))
    return balances


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, balances: Mapping[str, Array]) -> None:
        self._graph, self._balances = model.graph, balances
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[str, tuple[str, str]] = {}
        versions = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        self._version = versions["ai.onnx"]
        if _RUNTIME not in versions:
            model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
        self._step = self._constant(np.float32(1 / _MOST))
        self._zero = self._constant(np.uint8(_MOST + 1))

    def rewrite(self, products: Mapping[str, _Product]) -> None:
        """The products are given by the names of their results."""
        for node in self._graph.node:
            if product := products.get(node.output[0]):
                self._multiply(*product, node.output[0])
            else:
                self._nodes.append(node)
        self._graph.ClearField("node")
        self._graph.node.extend(self._nodes)

    def _multiply(self, state: str, matrix: onnx.TensorProto, result: str) -> None:
        weights = numpy_helper.to_array(matrix) * self._balances[state][:, None]
        scales = (np.abs(weights).max(axis=0) + _TINY) / _MOST
        codes = np.rint(weights / scales).astype(np.int8)
        matrix.CopyFrom(numpy_helper.from_array(codes, matrix.name))
        if state not in self._inputs:
            self._inputs[state] = self._coded(state)
        coded, peaks = self._inputs[state]
        factors = (coded, matrix.name, self._step, self._constant(scales), self._zero)
        product = self._op("MatMulIntegerToFloat", *factors, domain=_RUNTIME)
        self._nodes.append(helper.make_node("Mul", [product, peaks], [result]))

    def _coded(self, state: str) -> tuple[str, str]:
        """Each token's numbers as bytes, and the greatest of them."""
        state = self._op("Mul", state, self._constant(1 / self._balances[state]))
        sizes = self._op("Abs", state)
        if self._version >= _AXES_AS_INPUT:
            peaks = self._op("ReduceMax", sizes, self._constant([-1]))
        else:
            peaks = self._op("ReduceMax", sizes, axes=[-1])
        peaks = self._op("Add", peaks, self._constant(_TINY))
        shares = self._op("Div", state, peaks)
        return self._op("QuantizeLinear", shares, self._step, self._zero), peaks

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"quantized/node{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        name = f"quantized/constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
