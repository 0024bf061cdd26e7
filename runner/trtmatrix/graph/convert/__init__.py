"""Writes a lower precision into a graph, keeping its interface and the names of its nodes and tensors."""

from collections.abc import Collection

import onnx_ir as ir

from trtmatrix.graph.editor import Editor
from trtmatrix.graph.ir_tools import drop_initializer_inputs, infer_types, raise_opset
from trtmatrix.graph.lineage import inlined


class ConversionError(Exception):
    """This precision cannot be made for this model."""


class AlreadyConvertedError(Exception):
    """There is nothing to convert, so the model runs as given."""


def flatten(model: ir.Model, opaque: Collection[ir.Node] = ()) -> None:
    """Makes weights constant, and exposes the nodes in all functions but those that `opaque` call."""
    drop_initializer_inputs(model)
    inlined(model, {node.op_identifier() for node in opaque}).graph.sort()


def editor_at(model: ir.Model, opset: int) -> Editor:
    try:
        raise_opset(model, opset)
    except Exception as error:  # The converter's C++ side raises several unrelated types.
        raise ConversionError(f"it needs opset {opset}, and ONNX cannot upgrade it: {error}") from error
    infer_types(model)
    return Editor(model)
