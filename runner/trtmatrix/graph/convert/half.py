"""FP16 and BF16: lowers the nodes that the plan names, with casts wherever the two types meet."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.convert import AlreadyConvertedError, ConversionError, editor_at, flatten
from trtmatrix.graph.convert.half_plan import FLOAT, GUARDS, LARGEST, operands, plan, results
from trtmatrix.graph.editor import Editor, replace_output
from trtmatrix.graph.ir_tools import constant, read, values

_FP16_MASK = -30000.0  # Zero after a softmax, yet two masks and a score add up to a finite FP16 number.
_BF16_OPSETS = {"Pow": 15, "BatchNormalization": 15} | dict.fromkeys(
    ("Conv", "ConvTranspose", "LSTM", "GRU", "RNN"), 22
)


def to_half(model: ir.Model, dtype: ir.DataType, keep: Collection[str]) -> None:
    keep = set(keep)
    flatten(model, [node for node in model.graph.all_nodes() if node.name in keep])
    weights: Counter[ir.DataType] = Counter()
    for value in values(model):
        if (
            tensor := ir.convenience.get_const_tensor(value)
        ) is not None and tensor.dtype.is_floating_point():
            weights[tensor.dtype] += tensor.size
    stored = weights.most_common(1)[0][0] if weights else FLOAT
    if stored == dtype:  # Whatever its author left in FP32 stays so.
        raise AlreadyConvertedError
    if stored in (ir.DataType.FLOAT16, ir.DataType.BFLOAT16):
        raise ConversionError(f"its weights are already {stored.name.lower()}.")

    editor = editor_at(model, _opset_for(model, dtype))
    lowered = plan(model, dtype, keep)
    if not lowered:
        raise AlreadyConvertedError
    _Lowering(editor, dtype).run(lowered)
    editor.drop_unused_constants()


def _opset_for(model: ir.Model, dtype: ir.DataType) -> int:
    if dtype == ir.DataType.FLOAT16:
        return 7  # The oldest that ONNX Runtime has kernels for.
    return max((_BF16_OPSETS.get(node.op_type, 13) for node in model.graph.all_nodes()), default=13)


class _Lowering:
    def __init__(self, editor: Editor, dtype: ir.DataType) -> None:
        self._editor, self._dtype = editor, dtype
        self._suffix = "fp16" if dtype == ir.DataType.FLOAT16 else "bf16"
        self._copies: dict[tuple[object, bool, bool], ir.Value] = {}
        self._casts: dict[ir.Value, ir.Value] = {}

    def run(self, lowered: set[ir.Node]) -> None:
        nodes = list(self._editor.model.graph.all_nodes())
        inputs = {node: operands(node) for node in lowered}
        outputs = [value for node in nodes if node in lowered for value in results(node).values()]
        for value in outputs:
            value.type = ir.TensorType(self._dtype)
        changed = set(outputs)
        for node in nodes:
            narrow = inputs.get(node, {})
            for index, operand in enumerate(node.inputs):
                if operand is None or (index in narrow) == (operand in changed):
                    continue
                if index in narrow and (tensor := constant(operand)) is not None:
                    node.replace_input_with(index, self._copy(operand, tensor, node.op_type))
                else:
                    node.replace_input_with(index, self._cast(operand))
            if node in lowered and node.outputs[0] in changed:
                self._retype_attributes(node)
        for value in outputs:
            if value.is_graph_output():
                self._restore_output(value)

    def _retype_attributes(self, node: ir.Node) -> None:
        if node.op_type == "Cast":
            node.attributes.add(ir.AttrInt64("to", int(self._dtype)))
        elif node.op_type == "ConstantOfShape":
            fill = node.attributes["value"].as_tensor()
            node.attributes.add(ir.AttrTensor("value", self._narrow(fill, node.op_type)))

    def _cast(self, value: ir.Value) -> ir.Value:
        """`value` in the other type."""
        if value not in self._casts:
            dtype, suffix = (self._dtype, self._suffix) if value.dtype == FLOAT else (FLOAT, "fp32")
            self._casts[value] = self._editor.apply(
                "Cast", [value], f"{value.name}/{suffix}", dtype, to=int(dtype)
            )
        return self._casts[value]

    def _restore_output(self, value: ir.Value) -> None:
        wide, graph = self._cast(value), value.graph
        assert graph is not None
        wide.name = self._editor.name(f"{value.name}/{self._suffix}")
        replace_output(graph, value, wide)

    def _copy(self, value: ir.Value, tensor: ir.TensorProtocol, op: str) -> ir.Value:
        key = (value, op == "Clip", op in GUARDS)
        if key not in self._copies:
            # Converted only while it is saved, so one weight at a time is in memory.
            lazy = ir.LazyTensor(
                lambda: self._narrow(tensor, op), self._dtype, ir.Shape(tensor.shape.numpy())
            )
            self._copies[key] = self._editor.constant(f"{value.name}/{self._suffix}", lazy)
        return self._copies[key]

    def _narrow(self, tensor: ir.TensorProtocol, op: str) -> ir.Tensor[np.ndarray]:
        """The plan lets values beyond the range through only as masks and as Clip's bounds."""
        array = read(tensor)
        fp16 = self._dtype == ir.DataType.FLOAT16
        limit = LARGEST[self._dtype]
        if array.size and not -limit <= array.min() <= array.max() <= limit:
            stand_in = _FP16_MASK if fp16 and op != "Clip" else np.copysign(limit, array)
            array = np.where(np.isfinite(array) & (np.abs(array) > limit), stand_in, array)
        if fp16 and op in GUARDS and array.size == 1 and array.item() > 0:
            array = np.maximum(array, np.finfo(np.float16).smallest_subnormal)
        return ir.Tensor(np.asarray(array).astype(self._dtype.numpy()), self._dtype)
