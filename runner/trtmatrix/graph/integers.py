"""Integer products that are exact on every processor."""

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.editor import ADDED
from trtmatrix.graph.ir_tools import infer_types

WEIGHTS_AT = {"MatMulInteger": (1, 3), "ConvInteger": (1, 3), "QLinearMatMul": (3, 5), "QLinearConv": (3, 5)}
"""The positions of each operator's weights and of their zero point."""


def without_saturation(model: ir.Model) -> None:
    """Makes signed weights UINT8. On x86 without VNNI, their sums with UINT8 data saturate at 16 bits."""
    products = [node for node in model.graph.all_nodes() if node.op_type in WEIGHTS_AT and not node.domain]
    if products:
        infer_types(model)
    for node in products:
        weights_at, zero_at = WEIGHTS_AT[node.op_type]
        node.resize_inputs(max(len(node.inputs), zero_at + 1))
        data, weights = node.inputs[0], node.inputs[weights_at]
        if data and weights and (data.dtype, weights.dtype) == (ir.DataType.UINT8, ir.DataType.INT8):
            for index in (weights_at, zero_at):
                node.replace_input_with(index, _shifted(node, index))


def _shifted(user: ir.Node, index: int) -> ir.Value:
    nodes = [ir.node("Constant", [], {"value": ir.tensor(np.array(128, np.int32))})]
    if (signed := user.inputs[index]) is not None:
        nodes.append(ir.node("Cast", [signed], {"to": ir.DataType.INT32}))
        nodes.append(ir.node("Add", [node.outputs[0] for node in nodes]))
    nodes.append(ir.node("Cast", nodes[-1].outputs, {"to": ir.DataType.UINT8}))
    for step, node in enumerate(nodes):
        node.name = node.outputs[0].name = f"{ADDED}unsigned{index}.{step}/{user.outputs[0].name}"
    user.prepend(nodes)
    return nodes[-1].outputs[0]
