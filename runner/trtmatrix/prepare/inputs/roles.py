"""What a graph does with each input, which limits the values that are valid for it."""

from dataclasses import dataclass, field

import onnx_ir as ir

from trtmatrix.graph.ir_tools import constant, infer_types

_PASSING = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand", "Tile", "Slice"}
_PASSING |= {"Transpose", "Split", "Gather", "GatherElements", "Pad", "ReduceMax"}
_LENGTHS = {("LSTM", 4), ("GRU", 4), ("RNN", 4), ("ReverseSequence", 1)}
_COUNTS = {("TopK", 1), ("Tile", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Range", 1), ("Range", 2)}
_COUNTS |= {("Slice", 2), ("Slice", 4), ("Loop", 0), ("NonMaxSuppression", 2), ("OneHot", 1)}
_AXES = {("CumSum", 1), ("Unsqueeze", 1), ("Slice", 3), ("Pad", 3)}
_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1), ("Mod", 1), ("Pow", 0)}
_POSITIVE |= {("BatchNormalization", 4), ("QuantizeLinear", 1), ("DequantizeLinear", 1)}


@dataclass
class Role:
    indexes: list[int] = field(default_factory=list)
    """The sizes of what it indexes. 1 stands for a size that is not known."""
    lengths: list[int] = field(default_factory=list)
    """The sizes of the sequences or axes that it gives a length in."""
    mask: bool = False
    positive: bool = False
    axes: bool = False
    threshold: bool = False
    scales: bool = False
    shape: tuple[int, ...] | None = None
    """The shape of the tensor that it reshapes or resizes."""


def find_roles(model: ir.Model, shapes: dict[str, tuple[int, ...]]) -> dict[str, Role]:
    inputs = {value.name: value for value in model.graph.inputs if value.name in shapes}
    for name, value in inputs.items():
        value.shape = ir.Shape(shapes[name])
    infer_types(model, shapes=True)
    return {name: _trace(value) for name, value in inputs.items()}


def _trace(start: ir.Value) -> Role:
    """Follows the values for as long as they are only moved about, or shifted by a constant."""
    role = Role()
    reached, seen = [(start, 0)], {start}
    for value, offset in reached:
        for node, index in value.uses():
            _record(role, node, index, offset)
            shift = _shift(node, index)
            if shift is not None:
                reached += ((result, offset + shift) for result in node.outputs if result not in seen)
                seen.update(node.outputs)
    return role


def _shift(node: ir.Node, index: int) -> int | None:
    op = node.op_type
    if (index == 0 and op in _PASSING) or op == "Concat" or (op == "Where" and index > 0):
        return 0
    dtype = node.outputs[0].dtype if node.outputs else None
    if op == "Add" and dtype is not None and dtype.is_integer():
        other = constant(node.inputs[1 - index])
        return 0 if other is None or not other.size else int(other.numpy().max())
    return None


def _record(role: Role, node: ir.Node, index: int, offset: int) -> None:
    use, data = (node.op_type, index), node.inputs[0]
    if index == 1 and node.op_type in ("Gather", "GatherElements", "ScatterElements", "Scatter"):
        role.indexes.append(_size(data, node.attributes.get_int("axis", 0)) - offset)
    elif use in (("GatherND", 1), ("ScatterND", 1)):
        skipped = node.attributes.get_int("batch_dims", 0)
        role.indexes += (_size(data, skipped + axis) for axis in range(_size(node.inputs[1], -1)))
    elif use == ("OneHot", 0):
        depth = constant(node.inputs[1])
        role.indexes.append(1 if depth is None else int(depth.numpy().item()))
    elif node.op_type == "EmbedLayerNormalization" and index < 2:
        role.indexes.append(_size(node.inputs[2 + 2 * index], 0))
    elif use in (("SoftmaxCrossEntropyLoss", 1), ("NegativeLogLikelihoodLoss", 1)):
        role.indexes.append(_size(data, 1))
    elif use == ("RoiAlign", 2):
        role.indexes.append(_size(data, 0))
    elif use in _LENGTHS:
        role.lengths.append(
            _size(data, node.attributes.get_int("time_axis", node.attributes.get_int("layout", 0)))
        )
    elif use in (("Reshape", 1), ("Resize", 3)) and data and data.shape is not None:
        role.shape = tuple(_size(data, axis) for axis in range(len(data.shape)))
    elif use in _COUNTS:
        role.lengths.append(
            min(5, _size(data, node.attributes.get_int("axis", -1))) if use[0] == "TopK" else 1
        )
    role.scales |= node.op_type in ("Resize", "Upsample") and index in (1, 2)
    role.axes |= use in _AXES or (node.op_type.startswith("Reduce") and index == 1)
    role.threshold |= node.op_type == "NonMaxSuppression" and index > 2
    role.positive |= use in _POSITIVE
    role.mask |= use == ("Cast", 0) and node.attributes.get_int("to") == ir.DataType.BOOL
    if use == ("Sub", 1) and (one := constant(data)) is not None:
        role.mask |= one.size == 1 and one.numpy().item() == 1


def _size(value: ir.Value | None, axis: int) -> int:
    tensor = constant(value)
    shape = tensor.shape if tensor is not None else value.shape if value is not None else None
    size = shape[axis] if shape is not None and -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else 1
