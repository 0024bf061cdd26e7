"""Graphs that compute in FP32 and round explicitly.

The reference runtime has few FP16 kernels and keeps their intermediates in FP32, so what a narrow type
loses is only seen when the rounding is written out.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import onnx_ir as ir

from trtmatrix.core.traits import SCORES_PREFIX, Bits
from trtmatrix.graph.editor import cast_input, feed_through, insert, reroute
from trtmatrix.graph.ir_tools import direct_values, infer_types
from trtmatrix.graph.lineage import (
    DRAWS,
    MOVES_DATA,
    NOISES,
    inexact_values,
    inlined,
    is_bounded,
    safe_to_round,
)
from trtmatrix.graph.steps import part_equal_scores, quantizer_inputs

CONTROLS = "trtmatrix/controls"

_FLOAT = ir.DataType.FLOAT
_NARROW = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16)
_EXACT = (MOVES_DATA - {"Cast"}) | {"Relu", "MaxPool", "Abs", "Neg", "Where", "Max", "Min"}
_MATRIX = {"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum", "Attention", "LSTM", "GRU", "RNN"}
# Kernels of these promise an absolute error and not a relative one, since they subtract nearly equal numbers.
_CANCELLING = ("LogSoftmax", "Gelu", "Softplus", "Mish", "Swish", "Elu", "Selu", "Celu")
_SIGMOID_OFFSET = 3e-8
_PICKS_ALONG = {"TopK": -1, "NonZero": 1, "NonMaxSuppression": 0, "Compress": 0}
_END = 2**62
_LARGEST_INTEGERS = {ir.DataType.UINT8: 255, ir.DataType.INT8: 127}
_LARGEST_INTEGERS |= {ir.DataType.UINT16: 65535, ir.DataType.INT16: 32767}


def controls(bits: Bits, extra: int, gain: float = 1) -> list[float]:
    """The values of the `CONTROLS` input that keep `extra` more bits than these."""
    narrow = [min(kept, bits.plain) for kept in (bits.float16, bits.bfloat16, bits.quantizer_input)]
    splitters = [2.0 ** (24 - kept - extra) + 1 for kept in (bits.plain, bits.matrix_operand, *narrow)]
    return [*splitters, _SIGMOID_OFFSET / 2.0**extra, 2.0 ** (-bits.plain - 3 - extra), gain]


UNROUNDED = [1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 1.0]
_QUANTIZER_CONTROL, _SLIGHT_CONTROL = 4, 6
_OFFSET_CONTROLS = {"Sigmoid": 5} | dict.fromkeys(_CANCELLING, _SLIGHT_CONTROL)


def widen(model: ir.Model) -> dict[ir.Value, ir.DataType]:
    """Makes every FP16 and BF16 tensor FP32, and returns the types they had. Inputs keep theirs."""
    infer_types(inlined(model))
    narrow = {}
    for graph in model.graphs():
        for value in direct_values(graph):
            if value.dtype is not None and value.dtype in _NARROW:
                narrow[value] = value.dtype
                value.dtype = _FLOAT
                if value.const_value is not None:
                    value.const_value = _as_float(value.const_value)
        for node in graph:
            for name, attribute in list(node.attributes.items()):
                if name in ("to", "dtype", "output_dtype") and attribute.value in _NARROW:
                    node.attributes[name] = ir.AttrInt64(name, _FLOAT)
                elif attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype in _NARROW:
                    node.attributes[name] = ir.AttrTensor(name, _as_float(attribute.value))
    for value in model.graph.inputs:
        if value in narrow and not value.is_initializer():
            widened = cast_input(model.graph, value, narrow[value], _FLOAT)
            narrow[widened] = narrow.pop(value)
    return narrow


def round_as_typed(model: ir.Model) -> None:
    """The ideal result of a graph: every narrow tensor is rounded to its type, overflow included."""
    narrow = widen(model)
    graphs = set(safe_to_round(model.graph, inexact_values(model.graph)))
    for value, dtype in narrow.items():
        node = value.producer()
        if (
            node is not None
            and node.graph is not None
            and node.graph in graphs
            and node.op_type not in _EXACT
            and isinstance(value.type, ir.TensorType)
        ):

            def there_and_back(x: ir.Value, dtype: ir.DataType = dtype) -> list[ir.Node]:
                there = ir.node("Cast", [x], {"to": dtype})
                return [there, ir.node("Cast", there.outputs, {"to": _FLOAT})]

            reroute(node.graph, value, there_and_back)


def round_on_demand(model: ir.Model, scores: Iterable[str], with_gain: bool = False) -> None:
    """Rounds data and weights to as many bits as the new `CONTROLS` input says, and exposes `scores`.

    Veltkamp's splitting leaves exact values alone, masks and small whole numbers among them, and has
    FP32's range at any width. `with_gain` is slower. It multiplies each error by the last control, and
    parts equal scores, which runtimes put in any order.
    """
    graph = model.graph
    opset = graph.opset_imports.setdefault("", 13)
    narrow = widen(model)
    by_name = ir.convenience.create_value_mapping(graph)
    for name in set(scores):
        copy = ir.node("Identity", [by_name[name]], outputs=[ir.Value(name=SCORES_PREFIX + name)])
        graph.append(copy)
        graph.outputs.append(copy.outputs[0])
    if opset >= 8:
        _keep_from_wrapping(graph)
    rounded = _to_round(model)
    quantized = quantizer_inputs(model)
    control = ir.val(CONTROLS, _FLOAT, [len(UNROUNDED)])
    graph.inputs.append(control)
    header = [_constant(np.int64(index)) for index in range(len(UNROUNDED))]
    knobs = [ir.node("Gather", [control, index.outputs[0]]) for index in header]
    bounds = [_constant(np.float32(bound)) for bound in (-1e30, 1e30)]
    for value, scope in (rounded | quantized).items():
        operand = any(node.op_type in _MATRIX for node in value.consumers())
        kind = 2 + _NARROW.index(narrow[value]) if value in narrow else int(operand)
        kind = _QUANTIZER_CONTROL if value in quantized else kind

        def split(x: ir.Value, splitter: ir.Value = knobs[kind].outputs[0]) -> list[ir.Node]:
            if opset >= 11:
                finite = ir.node("Clip", [x, *(bound.outputs[0] for bound in bounds)])
            else:
                finite = ir.node("Clip", [x], {"min": -1e30, "max": 1e30})
            scaled = ir.node("Mul", [finite.outputs[0], splitter])
            excess = ir.node("Sub", [scaled.outputs[0], finite.outputs[0] if with_gain else x])
            nodes = [finite, scaled, excess, ir.node("Sub", [scaled.outputs[0], excess.outputs[0]])]
            if with_gain:
                error = ir.node("Sub", [nodes[-1].outputs[0], finite.outputs[0]])
                gained = ir.node("Mul", [error.outputs[0], knobs[-1].outputs[0]])
                nodes += [error, gained, ir.node("Add", [x, gained.outputs[0]])]
            return nodes

        producer = value.producer()
        result = reroute(scope, value, split)
        if producer is not None and producer.op_type in _OFFSET_CONTROLS:
            offset = knobs[_OFFSET_CONTROLS[producer.op_type]].outputs[0]
            reroute(scope, result, partial(_add, offset))
    if with_gain and opset >= 11:
        part_equal_scores(graph, *(knobs[at].outputs[0] for at in (0, _SLIGHT_CONTROL, -1)))
    insert(graph, [*header, *knobs, *bounds])


def push_noise(model: ir.Model, odd_ones_up: bool) -> None:
    """Gives every random operator's values its two extremes in turn. An output that stays takes none."""
    widen(model)
    for node in list(model.graph.all_nodes()):
        if node.op_type in NOISES | DRAWS and node.graph is not None:
            extremes = _extremes(node)[:: 1 if odd_ones_up else -1]
            reroute(node.graph, node.outputs[0], partial(_in_turn, extremes), node.outputs[0].dtype)
        elif node.op_type == "Dropout" and len(node.inputs) > 2 and node.inputs[1]:
            feed_through(node, 1, _nearly_all_or_none)


def _extremes(random: ir.Node) -> tuple[float, ...]:
    if "Uniform" not in random.op_type:
        return (0, 1) if random.op_type in DRAWS else (-1000, 1000)
    # Within its own range, since a logarithm may follow.
    low, high = random.attributes.get_float("low", 0.0), random.attributes.get_float("high", 1.0)
    return tuple(low + share * (high - low) for share in (2**-24, 1 - 2**-20))


def _in_turn(values: tuple[float, ...], like: ir.Value) -> list[ir.Node]:
    """Two values, one after the other, in the shape and type of `like`."""
    nodes = [
        _constant(np.array(values, (like.dtype or _FLOAT).numpy())),
        *map(_constant, np.int64([[0], [1]])),
    ]
    pair, zero, one = (node.outputs[0] for node in nodes)

    def add(operator: str, *inputs: ir.Value) -> ir.Value:
        nodes.append(ir.node(operator, inputs))
        return nodes[-1].outputs[0]

    count = add("Reshape", add("Size", like), one)
    twice_enough = add("Tile", pair, count)
    add("Reshape", add("Slice", twice_enough, zero, count), add("Shape", like))
    return nodes


def roll_picks(model: ir.Model) -> None:
    """Moves the first of every choice's picks to the end, which shows where each output holds them."""
    widen(model)
    graph, inexact = model.graph, inexact_values(model.graph)
    numbers = {n: _constant(np.array([n], np.int64)) for n in (*range(-8, 8), _END)}

    def part(x: ir.Value, start: int, end: int, axis: int) -> ir.Node:
        if graph.opset_imports[""] < 10:
            return ir.node("Slice", [x], {"starts": [start], "ends": [end], "axes": [axis]})
        return ir.node("Slice", [x, *(numbers[n].outputs[0] for n in (start, end, axis))])

    def roll(axis: int, x: ir.Value) -> list[ir.Node]:
        rest, first = part(x, 1, _END, axis), part(x, 0, 1, axis)
        return [rest, first, ir.node("Concat", [*rest.outputs, *first.outputs], {"axis": axis})]

    for node in [n for n in graph if n.op_type in _PICKS_ALONG and not inexact.isdisjoint(n.inputs)]:
        for value in node.outputs:
            axis = node.attributes.get_int("axis", _PICKS_ALONG[node.op_type])
            reroute(graph, value, partial(roll, axis), value.dtype)
    insert(graph, list(numbers.values()))


def _to_round(model: ir.Model) -> dict[ir.Value, ir.Graph]:
    """The FP32 tensors that carry data or weights and do not only move rounded ones, with their graphs."""

    def is_new(value: ir.Value) -> bool:
        node = value.producer()
        return (
            node is None or node.op_type not in _EXACT or any(n.op_type in _MATRIX for n in value.consumers())
        )

    inexact = inexact_values(model.graph)
    return {
        value: graph
        for graph in safe_to_round(model.graph, inexact)
        for value in direct_values(graph)
        if value in inexact and value.type == ir.TensorType(_FLOAT) and is_new(value)
    }


def _keep_from_wrapping(graph: ir.Graph) -> None:
    """A white pixel that is rounded up to 256 would turn black, and that would excuse any other."""

    def capped(largest: int, x: ir.Value) -> list[ir.Node]:
        return [top := _constant(np.float32(largest)), ir.node("Min", [x, *top.outputs])]

    for node in [node for node in graph.all_nodes() if node.op_type == "Cast"]:
        largest = _LARGEST_INTEGERS.get(ir.DataType(node.attributes["to"].as_int()))
        if largest and (source := node.inputs[0]) and source.dtype == _FLOAT and is_bounded(source):
            feed_through(node, 0, partial(capped, largest))


def _nearly_all_or_none(share: ir.Value) -> list[ir.Node]:
    any_at_all, most = ir.node("Ceil", [share]), _constant(np.array(0.999, (share.dtype or _FLOAT).numpy()))
    return [any_at_all, most, ir.node("Mul", [*any_at_all.outputs, *most.outputs])]


def _add(offset: ir.Value, x: ir.Value) -> list[ir.Node]:
    return [ir.node("Add", [x, offset])]


def _constant(value: np.generic | np.ndarray) -> ir.Node:
    name = f"trtmatrix/{value.dtype}/{value}"
    return ir.node("Constant", [], {"value": ir.tensor(np.array(value))}, outputs=[ir.Value(name=name)])


def _as_float(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    return ir.LazyTensor(
        lambda: ir.tensor(tensor.numpy().astype(np.float32)),
        _FLOAT,
        ir.Shape(tensor.shape.numpy()),
        name=tensor.name,
    )
