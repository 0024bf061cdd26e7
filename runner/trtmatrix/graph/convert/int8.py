"""INT8 as the Q/DQ pairs that TensorRT takes: signed, symmetric, per channel for weights, bias in float."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.convert import AlreadyConvertedError, ConversionError, editor_at, flatten
from trtmatrix.graph.convert.calibrate import measure
from trtmatrix.graph.editor import Editor
from trtmatrix.graph.ir_tools import constant, read
from trtmatrix.graph.staged import Dataset

_PER_CHANNEL_OPSET = 13
_WIDEST_SPREAD = 50  # Peak over typical value. Beyond it, 8 bits lose more than about 6% of a tensor.
_QUANTIZED = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul"}


def to_int8(model: ir.Model, folder: Path, data: Dataset, every_layer: bool = False) -> None:
    """`folder` holds the model's external data."""
    flatten(model)
    if any(node.op_type in _QUANTIZED for node in model.graph.all_nodes()):
        raise AlreadyConvertedError
    editor = editor_at(model, _PER_CHANNEL_OPSET)
    layers = {node: axis for node in model.graph if (axis := _channel_axis(node)) is not None}
    if not layers:
        raise ConversionError("it has no Conv, ConvTranspose, Gemm or MatMul with FP32 weights to quantize.")
    sources = list(dict.fromkeys(source for node in layers if (source := node.inputs[0]) is not None))
    sizes = measure(model, folder, sources, data)
    # A transformer's few layers with outliers cause most of its loss, so they stay in FP32.
    spread = {source: size.largest / (size.typical or 1) for source, size in sizes.items()}
    widest = max(_WIDEST_SPREAD, float(np.median(list(spread.values()))))
    spared = {source for source in sources if spread[source] > widest and not every_layer}
    pairs = {
        source: _pair(editor, source, np.array(sizes[source].largest))
        for source in sources
        if source not in spared
    }
    for node, axis in layers.items():
        if node.inputs[0] in spared:
            continue
        source, weight = node.inputs[:2]
        tensor = constant(weight)
        assert source is not None and weight is not None and tensor is not None
        array = read(tensor)
        others = tuple(other for other in range(array.ndim) if other != axis)
        # TensorRT wants the pair directly on an initializer, and one pair for each layer.
        if not weight.is_initializer():
            weight = editor.constant(f"{weight.name}/weight", ir.Tensor(array))
        node.replace_input_with(0, pairs[source])
        node.replace_input_with(1, _pair(editor, weight, np.abs(array).max(axis=others), axis=axis))
    _quantize_shortcuts(model.graph, pairs)
    editor.drop_unused_constants()


def _channel_axis(node: ir.Node) -> int | None:
    """The axis of the output channels in the weights of a layer that can be quantized."""
    if node.domain or node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return None
    weight = constant(node.inputs[1])
    if weight is None or weight.dtype != ir.DataType.FLOAT or not weight.size:
        return None
    if constant(node.inputs[0]) is not None:
        return None
    if node.op_type == "MatMul":
        return 1 if len(weight.shape) == 2 else None
    if node.op_type == "Gemm":
        return 0 if node.attributes.get_int("transB", 0) else 1
    if node.op_type == "ConvTranspose":
        return 1 if node.attributes.get_int("group", 1) == 1 else None
    return 0


def _pair(editor: Editor, value: ir.Value, largest: np.ndarray, **attributes: int) -> ir.Value:
    if not np.isfinite(largest).all():
        raise ConversionError(f"'{value.name}' holds NaN or infinity, so it has no INT8 scale.")
    # Scales must be positive, also for a channel that is all zeros.
    scales = np.asarray(np.where(largest > 1e-30, largest / 127, 1), np.float32)
    scale = editor.constant(f"{value.name}/scale", ir.Tensor(scales))
    zero = editor.constant(f"{value.name}/zero", ir.Tensor(np.zeros(scales.shape, np.int8)))
    for op, dtype in ("QuantizeLinear", ir.DataType.INT8), ("DequantizeLinear", ir.DataType.FLOAT):
        value = editor.apply(op, [value, scale, zero], f"{value.name}/{op}", dtype, **attributes)
    return value


def _quantize_shortcuts(graph: ir.Graph, pairs: dict[ir.Value, ir.Value]) -> None:
    """TensorRT fuses a residual Add into its convolution in INT8 only if the shortcut is quantized too."""
    for node in graph:
        before = {producer.op_type for producer in node.predecessors()}
        if node.op_type == "Add" and before & {"Conv", "BatchNormalization"}:
            for index, value in enumerate(node.inputs):
                if value in pairs:
                    node.replace_input_with(index, pairs[value])
