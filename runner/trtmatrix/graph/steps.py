"""Edits that let a rounding probe flip the steps that a runtime may flip."""

from functools import partial

import numpy as np
import onnx_ir as ir

from trtmatrix.graph.editor import feed_through, in_series
from trtmatrix.graph.ir_tools import constant
from trtmatrix.graph.lineage import QUANTIZES, inexact_values, safe_to_round


def quantizer_inputs(model: ir.Model) -> dict[ir.Value, ir.Graph]:
    """Gives each quantizer of data a copy of its input, so that rounding it moves nothing else."""
    inexact, copies = inexact_values(model.graph), {}
    for graph in list(safe_to_round(model.graph, inexact)):
        for node in [node for node in graph if node.op_type in QUANTIZES]:
            source = node.inputs[0]
            if (
                source
                and source in inexact
                and source.dtype == ir.DataType.FLOAT
                and constant(source) is None
            ):
                copies[feed_through(node, 0, in_series("Identity"))] = graph
    return copies


def part_equal_scores(graph: ir.Graph, pace: ir.Value, size: ir.Value, gain: ir.Value) -> None:
    """Shakes each score by a few times `size` and `gain`, in a pattern that `pace` chooses."""

    def shake(axis: int, zeros_too: bool, x: ir.Value) -> list[ir.Node]:
        nodes: list[ir.Node] = []

        def add(op: str, *inputs: ir.Value, value: np.ndarray | None = None) -> ir.Value:
            nodes.append(ir.node(op, inputs, {} if value is None else {"value": ir.tensor(value)}))
            return nodes[-1].outputs[0]

        ones = add("ConstantOfShape", add("Shape", x), value=np.ones(1, np.float32))
        positions = add("CumSum", ones, add("Constant", value=np.array(axis, np.int64)))
        pattern = add("Mul", add("Sin", add("Mul", add("Sin", positions), add("Mul", positions, pace))), gain)
        reach = add("Mul", size, add("Constant", value=np.array(4, np.float32)))
        shaken = add("Mul", x, add("Add", ones, add("Mul", pattern, reach)))
        if zeros_too:
            add("Add", shaken, add("Mul", pattern, add("Constant", value=np.array(1e-36, np.float32))))
        return nodes

    for node in [node for node in graph if node.op_type in ("TopK", "NonMaxSuppression")]:
        is_top = node.op_type == "TopK"  # The other's threshold may be zero.
        index = 0 if is_top else 1
        if (scores := node.inputs[index]) and scores.dtype == ir.DataType.FLOAT:
            feed_through(node, index, partial(shake, node.attributes.get_int("axis", -1), is_top))
