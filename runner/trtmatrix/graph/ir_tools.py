"""Small operations on a loaded model. Weights stay where they are."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import onnx
import onnx_ir as ir

_SHAPE_LIKE_BYTES = 1024


def name_nodes(nodes: Sequence[onnx.NodeProto | ir.Node]) -> bool:
    """Names the unnamed, and all but the first that share a name, by position. Says whether any changed."""
    taken = {node.name or "" for node in nodes}
    seen: set[str] = set()
    changed = False
    for index, node in enumerate(nodes):
        if not node.name or node.name in seen:
            node.name = claim(f"{node.name or node.op_type}_{index}", taken)
            changed = True
        seen.add(node.name)
    return changed


def claim(wish: str, taken: set[str]) -> str:
    name = wish if wish not in taken else next(n for i in count(1) if (n := f"{wish}_{i}") not in taken)
    taken.add(name)
    return name


def values(model: ir.Model) -> Iterator[ir.Value]:
    for graph in model.graphs():
        yield from direct_values(graph)


def direct_values(graph: ir.Graph) -> Iterator[ir.Value]:
    """Without those of its subgraphs."""
    yield from graph.inputs
    yield from graph.initializers.values()
    yield from (value for node in graph for value in node.outputs)


def constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    """An initializer's or a Constant's tensor, also behind the Identity with which exporters share it."""
    while value is not None and (producer := value.producer()) and producer.op_type == "Identity":
        value = producer.inputs[0]
    return None if value is None else ir.convenience.get_const_tensor(value)


def read(tensor: ir.TensorProtocol) -> np.ndarray:
    """A tensor's values. External ones are mapped anew, so that they leave memory with the array."""
    if isinstance(tensor, ir.ExternalTensor) and tensor.size:
        return np.memmap(tensor.path, tensor.dtype.numpy(), "r", tensor.offset or 0, tensor.shape.numpy())
    return tensor.numpy()


def drop_initializer_inputs(model: ir.Model) -> None:
    for value in [value for value in model.graph.inputs if value.is_initializer()]:
        model.graph.inputs.remove(value)


def infer_types(model: ir.Model, *, shapes: bool = False) -> None:
    """Fills in the types, and on request the shapes, that ONNX can work out. The rest stay unknown."""
    try:
        inferred = onnx.shape_inference.infer_shapes(_skeleton(model), data_prop=shapes)
    except onnx.shape_inference.InferenceError, onnx.checker.ValidationError:
        return
    pending = [(model.graph, inferred.graph)]
    for graph, proto in pending:
        types = {info.name: info.type for info in (*proto.value_info, *proto.input, *proto.output)}
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
            if (found := types.get(value.name or "")) is not None:
                value.type = value.type or ir.serde.deserialize_type_proto_for_type(found)
                if shapes and (shape := ir.serde.deserialize_type_proto_for_shape(found)) is not None:
                    value.shape = shape
        for node, other in zip(graph, proto.node, strict=True):
            pending += ((node.attributes[a.name].as_graph(), a.g) for a in other.attribute if a.HasField("g"))


def raise_opset(model: ir.Model, version: int) -> None:
    """Raises RuntimeError where ONNX has no rule for an operator."""
    if model.opset_imports.get("", version) >= version:
        return
    converted = ir.from_proto(onnx.version_converter.convert_version(_skeleton(model), version))
    weights = {str(value.name): value.const_value for value in _large_initializers(model)}
    for name, value in converted.graph.initializers.items():
        value.const_value = weights.get(str(name), value.const_value)
    if [value.shape for value in converted.graph.inputs] != [value.shape for value in model.graph.inputs]:
        raise RuntimeError("the upgrade would change its inputs")
    for new, old in zip(converted.graph.outputs, model.graph.outputs, strict=True):
        new.shape = old.shape
    model.graph = converted.graph
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", version)])
    model.ir_version = max(model.ir_version, needed)


def _large_initializers(model: ir.Model) -> list[ir.Value]:
    return [
        value
        for value in model.graph.initializers.values()
        if (tensor := value.const_value) is not None
        and tensor.dtype != ir.DataType.STRING
        and (tensor.nbytes > _SHAPE_LIKE_BYTES or isinstance(tensor, ir.ExternalTensor))
    ]


def _skeleton(model: ir.Model) -> onnx.ModelProto:
    """The model with stand-ins for its weights: quick to hand to ONNX's C++ side, and below 2 GB."""
    weights = {value: value.const_value for value in _large_initializers(model)}
    try:
        for value, tensor in weights.items():
            assert tensor is not None and value.name
            if tensor.nbytes <= _SHAPE_LIKE_BYTES:
                value.const_value = ir.Tensor(tensor.numpy(), tensor.dtype, name=value.name)
            else:
                shape = ir.Shape(tensor.shape.numpy())
                value.const_value = ir.ExternalTensor(
                    "-", 0, None, tensor.dtype, shape=shape, name=value.name
                )
        return ir.to_proto(model)
    finally:
        for value, tensor in weights.items():
            value.const_value = tensor
