"""Puts new nodes into a loaded model."""

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from trtmatrix.graph.ir_tools import claim, values

ADDED = "trtmatrix/"
Chain = Callable[[ir.Value], list[ir.Node]]
"""Makes nodes that start from a value. The last one's output is their result."""


def insert(graph: ir.Graph, nodes: Sequence[ir.Node], after: ir.Value | None = None) -> None:
    """Right behind the source of `after`, where all that read it can see the nodes. Otherwise first."""
    if after is not None and (producer := after.producer()):
        graph.insert_after(producer, nodes)
    elif len(graph):
        graph.insert_before(graph[0], nodes)
    else:
        graph.extend(nodes)


def reroute(
    graph: ir.Graph, value: ir.Value, chain: Chain, dtype: ir.DataType | None = ir.DataType.FLOAT
) -> ir.Value:
    """Passes `value` through new nodes on its way to all its users, and returns their result."""
    uses = list(value.uses())
    result = _branch(graph, value, chain, dtype)
    for node, index in uses:
        node.replace_input_with(index, result)
    if value.producer() is not None and value.is_graph_output():
        replace_output(graph, value, result)
    return result


def feed_through(node: ir.Node, index: int, chain: Chain) -> ir.Value:
    """Passes one input of one node through new nodes, and returns their result."""
    source = node.inputs[index]
    assert source is not None and node.graph is not None
    nodes = chain(source)
    for step, new in enumerate(nodes):
        new.name = new.outputs[0].name = f"{ADDED}input{index}.{step}/{node.outputs[-1].name}"
    result = nodes[-1].outputs[0]
    result.type, result.shape = source.type, source.shape
    node.graph.insert_before(node, nodes)
    node.replace_input_with(index, result)
    return result


def cast_input(graph: ir.Graph, value: ir.Value, outside: ir.DataType, inside: ir.DataType) -> ir.Value:
    value.dtype = outside
    return reroute(graph, value, cast_to(inside), inside)


def cast_output(graph: ir.Graph, value: ir.Value, outside: ir.DataType) -> None:
    replace_output(graph, value, _branch(graph, value, cast_to(outside), outside))


def cast_to(dtype: ir.DataType) -> Chain:
    return lambda value: [ir.node("Cast", [value], {"to": dtype})]


def replace_output(graph: ir.Graph, old: ir.Value, new: ir.Value) -> None:
    """The two swap names, so the graph's interface stays."""
    old.name, new.name, new.shape = new.name, old.name, old.shape
    graph.outputs[:] = [new if output is old else output for output in graph.outputs]


def summarise(model: ir.Model, names: Iterable[str], chains: Sequence[Chain]) -> None:
    """Makes the outputs a few small figures for each tensor, so that no tensor has to be kept."""
    graph, by_name = model.graph, ir.convenience.create_value_mapping(model.graph)
    graph.outputs.clear()
    for name in names:
        for chain in chains:
            nodes = chain(by_name[name])
            for step, node in enumerate(nodes[::-1]):
                node.name = node.outputs[0].name = summary_name(len(graph.outputs)) + f"/{step}" * bool(step)
            graph.extend(nodes)
            graph.outputs.append(nodes[-1].outputs[0])


def summary_name(index: int) -> str:
    return f"{ADDED}summary{index}"


def in_series(*operators: str, **last_attributes: int) -> Chain:
    def chain(value: ir.Value) -> list[ir.Node]:
        nodes = []
        for operator in operators:
            nodes.append(ir.node(operator, [value], last_attributes if operator == operators[-1] else {}))
            value = nodes[-1].outputs[0]
        return nodes

    return chain


PEAK = in_series("Abs", "ReduceMax", keepdims=0)


def _branch(graph: ir.Graph, value: ir.Value, chain: Chain, dtype: ir.DataType | None) -> ir.Value:
    nodes = chain(value)
    for step, node in enumerate(nodes):
        node.name = node.outputs[0].name = f"{ADDED}{node.op_type}{step}/{value.name}"
    result = nodes[-1].outputs[0]
    result.type, result.shape = ir.TensorType(dtype) if dtype else None, value.shape
    insert(graph, nodes, after=value)
    return result


class Editor:
    """For graphs that users get to see: new nodes and constants are named after the tensors they serve."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._taken = {value.name or "" for value in values(model)}
        self._taken.update(node.name or "" for node in model.graph.all_nodes())

    def name(self, wish: str) -> str:
        return claim(wish, self._taken)

    def constant(self, wish: str, tensor: ir.TensorProtocol) -> ir.Value:
        tensor.name = self.name(wish)
        value = ir.val(tensor.name, tensor.dtype, ir.Shape(tensor.shape.numpy()), const_value=tensor)
        self.model.graph.register_initializer(value)
        return value

    def apply(
        self, op: str, inputs: list[ir.Value], wish: str, dtype: ir.DataType, **attributes: int
    ) -> ir.Value:
        name = self.name(wish)
        result, graph = ir.val(name, dtype), inputs[0].graph
        assert graph is not None
        insert(graph, [ir.node(op, inputs, attributes, outputs=[result], name=name)], after=inputs[0])
        return result

    def drop_unused_constants(self) -> None:
        for graph in reversed(list(self.model.graphs())):
            for node in reversed(graph):
                if node.op_type in ("Constant", "Identity") and _unused(node.outputs[0]):
                    graph.remove(node, safe=True)
            for name in [name for name, value in graph.initializers.items() if _unused(value)]:
                del graph.initializers[name]


def _unused(value: ir.Value) -> bool:
    return not (value.uses() or value.is_graph_output() or value.is_graph_input())
