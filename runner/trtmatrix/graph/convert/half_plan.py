"""Decides which nodes can compute in a 16-bit type without changing what the model means."""

from collections.abc import Collection
from enum import Enum, auto

import numpy as np
import onnx
import onnx_ir as ir

from trtmatrix.graph.ir_tools import constant, read

FLOAT = ir.DataType.FLOAT
LARGEST = {ir.DataType.FLOAT16: 65504.0, ir.DataType.BFLOAT16: float.fromhex("0x1.fep127")}
_SMALLEST_FP16 = 2.0**-14
_MOVES = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Expand", "Slice", "Concat", "Transpose"}
_ARITHMETIC = _MOVES | {"Add", "Sub", "Mul", "Div", "Floor", "Ceil", "Round", "Gather"}
# Their result is as large as their largest operand.
_CARRIERS = _MOVES | {"Add", "Sub", "Mul", "Where", "Min", "Max", "Pad", "Tile", "Trilu", "Gather", "Relu"}
_CARRIERS |= {"ConstantOfShape", "ScatterND", "Flatten", "Split", "Neg", "ReduceMax", "ReduceMin", "Abs"}
_SOFTMAXES = {"Softmax", "LogSoftmax", "Attention"}
# Their types are set by an attribute, a subgraph or a quantization scheme.
_FIXED = {"If", "Loop", "Scan", "Range", "EyeLike", "RandomNormalLike", "RandomUniformLike", "Bernoulli"}
_FIXED |= {"QuantizeLinear", "DequantizeLinear", "QLinearMatMul", "BitCast", "Constant"}
GUARDS = {"Add", "Max", "Clip"}
"""Where a tiny constant is an epsilon, which only has to stay above zero."""


class _Fit(Enum):
    FITS = auto()
    MASK = auto()
    HUGE = auto()
    TINY = auto()


def plan(model: ir.Model, dtype: ir.DataType, keep: Collection[str]) -> set[ir.Node]:
    """The nodes to lower.

    Only activations are lowered: what comes from a float input, a weight matrix or a mask value. Floats
    computed from shapes and integers alone (sizes, scales, positions) must stay exact.
    """
    opset = model.opset_imports.get("", 1)
    nodes = list(model.graph.all_nodes())
    exact = _index_arithmetic(nodes)
    activations = {value for graph in model.graphs() for value in graph.inputs if value.dtype == FLOAT}
    huge: set[ir.Value] = set()
    lowered = set()
    for node in nodes:
        if node.op_type == "Constant" or (
            node.op_type == "Identity" and constant(node.inputs[0]) is not None
        ):
            continue
        floats = operands(node)
        tensors = [tensor for value in floats.values() if (tensor := constant(value)) is not None]
        if node.op_type == "ConstantOfShape" and (fill := node.attributes.get_tensor("value")) is not None:
            tensors.append(fill)
        fits = {_fit(node, tensor, dtype) for tensor in tensors}
        overflows = _Fit.HUGE in fits or not huge.isdisjoint(floats.values())
        if overflows and node.op_type in _CARRIERS:
            huge.update(node.outputs)
        opaque = node.domain != "" or node.op_type in ("If", "Loop", "Scan", "DequantizeLinear")
        weighted = any(sum(size != 1 for size in tensor.shape) > 1 for tensor in tensors)
        if not (opaque or weighted or _Fit.MASK in fits or not activations.isdisjoint(floats.values())):
            continue
        activations.update(node.outputs)
        spared = overflows or _Fit.TINY in fits or node in exact or node.name in keep
        if not spared and _supports(node, dtype, opset):
            lowered.add(node)
    return lowered


def operands(node: ir.Node) -> dict[int, ir.Value]:
    """The FP32 inputs that change type with the node, by position. A Resize's scales and region never do."""
    inputs = node.inputs[:1] if node.op_type in ("Resize", "Upsample") else node.inputs
    return {index: value for index, value in enumerate(inputs) if value is not None and value.dtype == FLOAT}


def _supports(node: ir.Node, dtype: ir.DataType, opset: int) -> bool:
    if node.domain or node.op_type in _FIXED or not onnx.defs.has(node.op_type, opset):
        return False
    # ONNX Runtime takes these in 16 bits, and then refuses to run them.
    if node.op_type.startswith("Scatter") and node.attributes.get_string("reduction", "none") != "none":
        return False
    used = [value for value in (*node.inputs, *node.outputs) if value is not None and value.name]
    if not all(isinstance(value.type, ir.TensorType) for value in used):
        return False
    schema = onnx.defs.get_schema(node.op_type, opset)
    if not schema.inputs:
        return False
    inputs = [schema.inputs[min(index, len(schema.inputs) - 1)] for index in operands(node)]
    outputs = [schema.outputs[min(index, len(schema.outputs) - 1)] for index in results(node)]
    bound = {formal.type_str for formal in inputs}
    if node.op_type not in ("Cast", "ConstantOfShape") and any(out.type_str not in bound for out in outputs):
        return False
    formals = inputs + outputs
    return bool(formals) and all(f"tensor({dtype.name.lower()})" in formal.types for formal in formals)


def results(node: ir.Node) -> dict[int, ir.Value]:
    """The FP32 outputs that change type with the node. A layer norm's statistics have their own type."""
    outputs = node.outputs[:1] if node.op_type == "LayerNormalization" else node.outputs
    return {index: value for index, value in enumerate(outputs) if value.dtype == FLOAT}


def _index_arithmetic(nodes: list[ir.Node]) -> set[ir.Node]:
    """Arithmetic whose result is used only as an integer or as a Resize's scales."""
    exact: set[ir.Node] = set()
    for node in reversed(nodes):
        if node.op_type not in _ARITHMETIC or node.outputs[0].is_graph_output():
            continue
        result = node.outputs[0]
        to_integer = node.op_type == "Cast" and result.dtype is not None and result.dtype.is_integer()
        if to_integer or all(
            user in exact or user.op_type == "Range" or (user.op_type in ("Resize", "Upsample") and index > 0)
            for user, index in result.uses()
        ):
            exact.add(node)
    return exact


def _fit(node: ir.Node, tensor: ir.TensorProtocol, dtype: ir.DataType) -> _Fit:
    if tensor.dtype != FLOAT or not tensor.size:
        return _Fit.FITS
    array = read(tensor)
    largest = max(float(array.max()), -float(array.min()))
    if dtype == ir.DataType.FLOAT16 and 0 < largest < _SMALLEST_FP16 and node.op_type not in GUARDS:
        return _Fit.TINY
    if largest <= LARGEST[dtype] or node.op_type == "Clip":
        return _Fit.FITS
    beyond = array[np.isfinite(array) & (np.abs(array) > LARGEST[dtype])]
    if not beyond.size:
        return _Fit.FITS
    return _Fit.MASK if beyond.min() == beyond.max() < 0 and _ends_in_softmax(node) else _Fit.HUGE


def _ends_in_softmax(start: ir.Node) -> bool:
    """Whether the exact size of a very negative operand cannot matter."""
    reached, seen = [start], {start}
    for node in reached:
        if node.op_type in _SOFTMAXES or node.op_type in ("Shape", "Size"):
            continue
        if node.op_type not in _CARRIERS or any(value.is_graph_output() for value in node.outputs):
            return False
        reached += (user for user in node.successors() if user not in seen)
        seen.update(node.successors())
    return True
