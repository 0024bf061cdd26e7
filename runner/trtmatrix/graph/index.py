"""A graph's structure: where it can be cut, and what a set of its nodes needs in order to run alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx_ir as ir

from trtmatrix.graph.ir_tools import infer_types, values

Steps = tuple[int, ...]
"""Nodes of the main graph, by their place in `GraphIndex.nodes`."""

# Cut off from its Q/DQ pair, a layer would no longer compute in the quantized type.
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")
_HAND_ON = (*_QUANTIZERS, "Constant", "Identity", "Cast")
_PASSABLE = {
    ir.DataType.BOOL,
    ir.DataType.FLOAT,
    ir.DataType.DOUBLE,
    ir.DataType.FLOAT16,
    ir.DataType.BFLOAT16,
}


@dataclass(frozen=True)
class Piece:
    nodes: Steps
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and all in its subgraphs."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from inner_nodes(inner)


class GraphIndex:
    def __init__(self, path: Path) -> None:
        self.path, self.model = path, onnx.load(path, load_external_data=False)
        graph, typed = self.model.graph, ir.from_proto(self.model)
        typed.graph.sort()
        infer_types(typed)
        by_name = {node.name: node for node in graph.node}
        self.nodes = [by_name[str(node.name)] for node in typed.graph]
        self.types = {str(value.name): value.dtype for value in values(typed) if value.dtype is not None}
        self.outputs = [output.name for output in graph.output]
        self.producer = {name: index for index, node in enumerate(self.nodes) for name in self.results(index)}
        self.constants = {tensor.name for tensor in graph.initializer}
        self.sizes: set[str] = set()
        """Tensors that follow from shapes alone."""
        self._opaque = {str(value.name) for value in values(typed) if not _can_be_saved(value)}
        self._readers: dict[str, list[int]] = defaultdict(list)
        known = {*self.producer, *self.constants, *(value.name for value in graph.input)}
        self._reads = [[name for name in _names_read(node) if name in known] for node in self.nodes]
        for index, node in enumerate(self.nodes):
            variable = set(self._reads[index]) - self.constants
            if not variable and not node.op_type.startswith("Random"):
                self.constants.update(self.results(index))
            elif node.op_type in ("Shape", "Size") or (variable and variable <= self.sizes):
                self.sizes.update(self.results(index))
        alive = self.upstream(self.outputs).nodes
        for index in alive:
            for name in self._reads[index]:
                self._readers[name].append(index)
        self.steps: Steps = tuple(index for index in alive if self._can_end_a_piece(index))
        """What a search chooses from. Other nodes come along with those that need them."""

    def results(self, index: int) -> list[str]:
        return [name for name in self.nodes[index].output if name]

    def readers(self, name: str) -> list[int]:
        return self._readers.get(name, [])

    def piece(
        self, steps: Steps, *, with_sizes: bool = False, folded: bool = False, expose: Sequence[str] = ()
    ) -> Piece:
        """Only what the rest of the graph reads becomes an output, so fusions within stay possible.

        A `folded` piece is fed the constants that other nodes compute, and leaves those nodes out.
        """

        def is_fed(name: str) -> bool:
            operator = self.nodes[self.producer[name]].op_type
            if operator in _QUANTIZERS or name in self._opaque:
                return False
            if name in self.constants:
                return folded and operator not in _HAND_ON
            return not (with_sizes and name in self.sizes)

        nodes, inputs = self._gather(steps, is_fed)
        inside = set(nodes)
        outputs = [
            name
            for index in steps
            for name in self.results(index)
            if name not in self._opaque
            and (name in self.outputs or not inside.issuperset(self.readers(name)))
        ]
        return Piece(nodes, inputs, tuple(dict.fromkeys([*outputs, *expose])))

    def upstream(self, names: Sequence[str], known: Collection[str] = ()) -> Piece:
        """What computes `names` from the graph's inputs and the tensors in `known`."""
        producers = [self.producer[name] for name in names if name in self.producer]
        return Piece(*self._gather(producers, known.__contains__), tuple(names))

    def can_be_output(self, name: str) -> bool:
        return name not in self._opaque and name not in self.sizes

    def weights_read(self, nodes: Iterable[int]) -> set[str]:
        return {name for index in nodes for name in self._reads[index]} & self.constants

    def around(self, nodes: Iterable[int]) -> Steps:
        """The steps among these nodes and right beside them."""
        near = set(nodes)
        for index in list(near):
            near.update(self.producer.get(name, index) for name in self._reads[index])
            near.update(reader for name in self.results(index) for reader in self.readers(name))
        return tuple(index for index in self.steps if index in near)

    def named(self, names: Collection[str]) -> list[int]:
        """A node in a subgraph is stood for by the one that holds it."""
        return [i for i, node in enumerate(self.nodes) if any(n.name in names for n in inner_nodes(node))]

    def _gather(self, start: Iterable[int], is_fed: Callable[[str], bool]) -> tuple[Steps, tuple[str, ...]]:
        pending = list(start)
        nodes = set(pending)
        while pending:
            for name in self._reads[pending.pop()]:
                if name in self.producer and self.producer[name] not in nodes and not is_fed(name):
                    nodes.add(self.producer[name])
                    pending.append(self.producer[name])
        ordered = tuple(sorted(nodes))
        read = dict.fromkeys(name for index in ordered for name in self._reads[index])
        fed = (name for name in read if name in self.producer or name not in self.constants)
        return ordered, tuple(name for name in fed if self.producer.get(name) not in nodes)

    def _can_end_a_piece(self, index: int) -> bool:
        results = set(self.results(index)) - self._opaque
        if not results.isdisjoint(self.outputs):
            return True
        return bool(results - self.constants) and self.nodes[index].op_type != "QuantizeLinear"


def _names_read(node: onnx.NodeProto) -> Iterable[str]:
    inner = list(inner_nodes(node))
    returned = (
        output.name for each in inner for attribute in each.attribute for output in attribute.g.output
    )
    names = dict.fromkeys([*(name for each in inner for name in each.input), *returned])
    return [name for name in names if name not in node.output]


def _can_be_saved(value: ir.Value) -> bool:
    """A type that nothing could infer, as behind a plugin, is taken to be an ordinary one."""
    if value.type is None:
        return True
    dtype = value.type.dtype or ir.DataType.UNDEFINED
    ordinary = dtype in _PASSABLE or (dtype.is_integer() and dtype.bitwidth >= 8)
    return isinstance(value.type, ir.TensorType) and ordinary
