"""Writes pieces of a graph as one model, in which they stand side by side and share only their weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from trtmatrix.core.arrays import Array
from trtmatrix.graph.editor import cast_input, cast_output
from trtmatrix.graph.index import GraphIndex, Piece, inner_nodes
from trtmatrix.graph.ir_tools import name_nodes
from trtmatrix.graph.onnx_file import to_ir
from trtmatrix.store.cache import digest
from trtmatrix.worker.tensors import Tensors

Axes = Sequence[int | str | None]
# A tensor's name becomes a file's name, in which a character may take three.
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Feed:
    """What enters the pieces, by the tensors' names in the whole graph."""

    values: Mapping[str, Array]
    frozen: frozenset[str] = frozenset()
    """These become constants."""
    axes: Mapping[str, Axes] = field(default_factory=dict)
    """Default: each value's own shape."""


def alias(name: str, piece: int = 0) -> str:
    """What a tensor is called in an assembled model."""
    short = name if len(name.encode()) <= _LONGEST_NAME else digest(name)
    return f"piece{piece}_{short}" if piece else short


def assemble(index: GraphIndex, pieces: Sequence[Piece], feed: Feed) -> tuple[ir.Model, Tensors]:
    """The model and its inputs."""
    source = index.model
    proto = onnx.ModelProto(
        ir_version=max(source.ir_version, 4), opset_import=source.opset_import, functions=source.functions
    )
    graph = proto.graph
    graph.name = "cut"
    everything = sorted({node for piece in pieces for node in piece.nodes})
    shared = [node for node in everything if pieces[1:] and index.constants.issuperset(index.results(node))]
    weights = index.weights_read(everything)
    graph.initializer.extend(tensor for tensor in source.graph.initializer if tensor.name in weights)
    graph.node.extend(index.nodes[node] for node in shared)
    inputs: Tensors = {}
    entering: dict[str, ir.DataType | None] = {}
    for number, piece in enumerate(pieces):
        nodes = sorted(set(piece.nodes).difference(shared))
        names = {name: alias(name, number) for node in nodes for name in index.results(node)}
        names |= {name: alias(name, number) for name in piece.inputs}
        for name in piece.inputs:
            array, entering[names[name]] = feed.values[name], index.types.get(name)
            if name in feed.frozen:
                graph.initializer.append(numpy_helper.from_array(array, names[name]))
            else:
                dtype, axes = helper.np_dtype_to_tensor_dtype(array.dtype), feed.axes.get(name, array.shape)
                graph.input.append(helper.make_tensor_value_info(names[name], dtype, axes))
                inputs[names[name]] = array
        for node in nodes:
            graph.node.append(index.nodes[node])
            _rename(graph.node[-1], names)
        for name in piece.outputs:
            output = graph.output.add(name=names.get(name, name))
            if known := index.types.get(name):
                output.type.tensor_type.elem_type = known
    name_nodes(list(graph.node))
    model = to_ir(proto, index.path.parent)
    _cast_edges(model.graph, entering)
    return model, inputs


def _cast_edges(graph: ir.Graph, entering: Mapping[str, ir.DataType | None]) -> None:
    """Reference values come in wider types than the graph's, and no file can hold BF16."""
    for value in (*graph.inputs, *graph.initializers.values()):
        if (inside := entering.get(str(value.name))) and value.dtype and value.dtype != inside:
            cast_input(graph, value, value.dtype, inside)
    for value in [value for value in graph.outputs if value.dtype == ir.DataType.BFLOAT16]:
        cast_output(graph, value, ir.DataType.FLOAT)


def _rename(outer: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for node in inner_nodes(outer):
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for body in (attribute.g for attribute in node.attribute):
            for value in (*body.input, *body.output):
                value.name = names.get(value.name, value.name)
            for tensor in body.initializer:
                tensor.name = names.get(tensor.name, tensor.name)
