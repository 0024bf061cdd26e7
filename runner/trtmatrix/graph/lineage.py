"""What a graph's structure says about how each of its outputs may differ and still be right."""

from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from trtmatrix.core.traits import OutputTraits, Traits
from trtmatrix.graph.integers import WEIGHTS_AT
from trtmatrix.graph.ir_tools import constant, infer_types
from trtmatrix.graph.staged import Graph
from trtmatrix.store.cache import Cache, content_digest

_RESHAPES = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
MOVES_DATA = _RESHAPES | {"Transpose", "Concat", "Split", "Slice", "Gather", "Expand", "Tile", "Pad"}
_THRESHOLDS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_COMPARES = _THRESHOLDS | {"Equal", "ArgMax", "ArgMin", "Hardmax", "MaxUnpool"}
_INDICES = {("ArgMax", 0), ("ArgMin", 0), ("TopK", 1)}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod"}
_STEPS = {"Floor", "Ceil", "Round", "Sign", "Mod", "ThresholdedRelu", "Shrink"}
_BOUNDS = {"Clip", "Min", "Tanh", "Sigmoid", "HardSigmoid", "Softmax"}
_SELECTS = {"NonMaxSuppression", "NonZero", "Compress", "Unique", "TopK"}
_SELECTS |= {"EfficientNMS_TRT", "BatchedNMS_TRT", "BatchedNMSDynamic_TRT"}
# Behind these, picked rows are merged or put back in place, and their order no longer shows.
_MERGES = {"Scatter", "ScatterElements", "ScatterND", "OneHot", "ReduceSum", "ReduceMean", "Einsum"}
NOISES = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
DRAWS = {"Multinomial", "Bernoulli"}
QUANTIZES = {"QuantizeLinear", "DynamicQuantizeLinear"}
_NARROW = {ir.DataType.FLOAT16: "fp16", ir.DataType.BFLOAT16: "bf16"}
# Smaller constants are scales, bounds and sizes, which no runtime rounds.
_FEWEST_WEIGHTS = 17


def traits_of(graph: Graph, cache: Cache) -> Traits:
    entry = cache.entry(
        "traits",
        (graph.digest, content_digest(Path(__file__))),
        lambda folder: (folder / "traits.json").write_text(_trace(ir.load(graph.path)).model_dump_json()),
    )
    return Traits.model_validate_json((entry / "traits.json").read_bytes())


def inexact_values(graph: ir.Graph, outer: Iterable[ir.Value] = ()) -> set[ir.Value]:
    """The tensors that depend on float inputs or weights, as opposed to arithmetic on shapes and ids."""
    found = set(outer) | {
        value for value in graph.inputs if not value.is_initializer() and may_be_float(value)
    }
    found |= {value for value in graph.initializers.values() if _is_weight(value)}
    for node in graph:
        for body in _bodies(node):
            found = inexact_values(body, found)
        if node.op_type not in ("Shape", "Size"):
            inner = [value for body in _bodies(node) for value in body.outputs]
            depends = not found.isdisjoint(node.inputs) or any(map(may_be_float, inner))
            found.update(value for value in node.outputs if depends or _is_weight(value))
    return found


def safe_to_round(graph: ir.Graph, inexact: set[ir.Value]) -> Iterator[ir.Graph]:
    """The graph and its subgraphs, except loops that run until their data says stop: they might not end."""
    yield graph
    for node in graph:
        for body in _bodies(node):
            if node.op_type != "Loop" or body.outputs[0] not in inexact:
                yield from safe_to_round(body, inexact)


def inlined(model: ir.Model, spared: Container[ir.OperatorIdentifier] = ()) -> ir.Model:
    """Puts the nodes of local functions where they are called, with the same names every time."""
    for function in model.functions.values():
        # ONNX lets a function name another opset only where its operators are the same in both.
        for domain, version in list(function.opset_imports.items()):
            function.opset_imports[domain] = model.opset_imports.setdefault(domain, version)
    if model.functions:
        InlinePass(criteria=lambda function: function.identifier() not in spared)(model)
    return model


def is_bounded(value: ir.Value) -> bool:
    """Whether it is only a scaled form of something that the graph holds within a range."""
    scaled = _upstream(value, (MOVES_DATA | _ARITHMETIC | _STEPS | {"Max"}).__contains__)
    return any(node.op_type in _BOUNDS for node, _ in scaled)


def may_be_float(value: ir.Value) -> bool:
    return value.dtype is None or value.dtype.is_floating_point()


def _trace(model: ir.Model) -> Traits:
    infer_types(inlined(model))
    graph, traits = model.graph, Traits()
    for node in graph.all_nodes():
        results = {_NARROW[value.dtype] for value in node.outputs if value.dtype in _NARROW}
        traits.narrow |= bool(results) or any(value and value.dtype in _NARROW for value in node.inputs)
        traits.integer_products |= node.op_type in WEIGHTS_AT
        if node.op_type in QUANTIZES:
            traits.types.add("int8")
        elif not all(value is None or constant(value) is not None for value in node.inputs):
            traits.types |= results
    inexact = inexact_values(graph)

    def on_data(node: ir.Node) -> list[ir.Value]:
        return [value for value in node.inputs if value and (value in inexact or node.graph is not graph)]

    traits.outputs = {str(output.name): _trace_output(output, on_data) for output in graph.outputs}
    return traits


def _trace_output(output: ir.Value, on_data: Callable[[ir.Node], list[ir.Value]]) -> OutputTraits:
    upstream = [node for node, _ in _upstream(output, lambda op: True)]
    # TopK's first output holds sorted values, which move no further than their input does.
    picks = [
        n for n, index in _upstream(output, lambda op: op not in _MERGES) if (n.op_type, index) != ("TopK", 0)
    ]
    selectors = {node for node in picks if node.op_type in _SELECTS and on_data(node)}
    steps = [node for node in upstream if _is_step(node) and any(map(may_be_float, on_data(node)))]
    ends = {node.op_type for node, _ in _upstream(output, lambda op: op in MOVES_DATA or op == "Mul")}
    traits = OutputTraits(
        selected=bool(selectors),
        ranked={node.op_type for node in selectors} == {"TopK"},
        in_order=all(node.op_type in ("Compress", "NonZero", "Unique") for node in selectors),
        quantized=any(node.op_type in QUANTIZES for node in upstream),
        stepwise=bool(steps),
        saturating="Sigmoid" in ends,
        squashed=not ends.isdisjoint(("Sigmoid", "Softmax", "Tanh")),
        gated=any(
            node.op_type == "Mul" and all(map(_is_computed, node.inputs)) and len(on_data(node)) == 2
            for node, _ in _upstream(output, MOVES_DATA.__contains__)
        ),
        random=any(map(_is_random, upstream)),
        sampled=any(node.op_type in DRAWS for node in upstream),
        structural=not any(map(_is_fed, (output, *(value for node in upstream for value in node.inputs)))),
        whole=_is_whole(output),
    )
    value, lookup = _before_lookups(output)
    node = value.producer()
    if node and (node.op_type, value.index()) in _INDICES and node.inputs[0]:
        traits.scores = node.inputs[0].name
        traits.axis = node.attributes.get_int("axis", -1 if node.op_type == "TopK" else 0)
        traits.indices, traits.lookup = value.name if lookup else None, lookup
    elif node and node.op_type in _THRESHOLDS and not lookup:
        if [step for step in steps if step.op_type not in QUANTIZES] == [node]:  # Else sure results flip.
            traits.sides = [str(side.name) for side in node.inputs if side]
    elif traits.ranked and len(selectors) == 1:
        (top,) = selectors
        if top.graph is output.graph and top.attributes.get_int("sorted") != 0:
            traits.ranks = top.outputs[0].name
    return traits


def _before_lookups(value: ir.Value) -> tuple[ir.Value, list[tuple[str, str]]]:
    """Where an output starts, if it is only reshaped, looked up in a list of ids, or offset."""
    lookup: list[tuple[str, str]] = []
    while (node := value.producer()) and node.inputs and (first := node.inputs[0]):
        second = node.inputs[1] if len(node.inputs) > 1 else None
        if node.op_type in _RESHAPES:
            value = first
        elif second is None or may_be_float(value):
            break
        elif node.op_type == "Gather" and first.shape is not None and len(first.shape) == 1:
            value, lookup = second, [("Gather", str(first.name)), *lookup]
        elif node.op_type in _ARITHMETIC and (number := constant(second)) is not None and number.size == 1:
            value, lookup = first, [(node.op_type, str(second.name)), *lookup]
        else:
            break
    return value, lookup


def _upstream(output: ir.Value, through: Callable[[str], bool]) -> Iterator[tuple[ir.Node, int | None]]:
    """The nodes that an output's values come from, each with the index of the result that is used."""
    pending, seen = [output], {output}
    while pending:
        value = pending.pop()
        if (node := value.producer()) is None or node.op_type in ("Shape", "Size"):
            continue
        yield node, value.index()
        if through(node.op_type):
            inner = (value for body in _bodies(node) for value in body.outputs)
            sources = {value for value in (*node.inputs, *inner) if value is not None}
            pending += sources - seen
            seen |= sources


def _bodies(node: ir.Node) -> list[ir.Graph]:
    return [
        attribute.as_graph()
        for attribute in node.attributes.values()
        if attribute.type == ir.AttributeType.GRAPH
    ]


def _is_weight(value: ir.Value) -> bool:
    tensor = ir.convenience.get_const_tensor(value)
    return tensor is not None and tensor.size >= _FEWEST_WEIGHTS and may_be_float(value)


def _is_computed(value: ir.Value | None) -> bool:
    return value is not None and may_be_float(value) and constant(value) is None


def _is_fed(value: ir.Value | None) -> bool:
    return value is not None and value.is_graph_input() and not value.is_initializer()


def _is_whole(value: ir.Value) -> bool:
    while may_be_float(value):
        node = value.producer()
        if node is None or node.op_type not in MOVES_DATA - {"Concat"} or node.inputs[0] is None:
            return node is not None and node.op_type in ("Floor", "Ceil", "Round", "Sign")
        value = node.inputs[0]
    return True


def _is_random(node: ir.Node) -> bool:
    if node.op_type == "Dropout" and len(node.inputs) > 2 and node.inputs[2] is not None:
        training = constant(node.inputs[2])
        return training is None or bool(training.numpy())
    return node.op_type in NOISES | DRAWS


def _is_step(node: ir.Node) -> bool:
    if node.op_type == "Cast":
        return not ir.DataType(node.attributes["to"].as_int()).is_floating_point()
    if node.op_type == "GridSample":
        return node.attributes.get_string("mode") == "nearest"
    return node.op_type in _COMPARES | _STEPS | _SELECTS | QUANTIZES
