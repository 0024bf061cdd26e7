"""Tells the user's own nodes from those that a precision's conversion added."""

import json
from pathlib import Path

import onnx_ir as ir

from trtmatrix.graph.index import GraphIndex, Steps
from trtmatrix.graph.lineage import inlined
from trtmatrix.graph.staged import Graph
from trtmatrix.store.cache import Cache


def added_nodes(derived: Graph, original: Graph, cache: Cache) -> set[str]:
    def names(graph: Graph) -> set[str]:
        model = ir.load(graph.path)
        outer = {str(node.name) for node in model.graph.all_nodes()}
        return outer | {str(node.name) for node in inlined(model).graph.all_nodes()}

    def make(folder: Path) -> None:
        (folder / "nodes.json").write_text(json.dumps(sorted(names(derived) - names(original))))

    if derived == original:
        return set()
    entry = cache.entry("added-nodes", (derived.digest, original.digest), make)
    return set(json.loads((entry / "nodes.json").read_bytes()))


def users_nodes(index: GraphIndex, steps: Steps, added: set[str]) -> list[str]:
    """Where the steps are all our Casts or Q/DQ, the user's nodes that those serve."""
    while not (names := [index.nodes[step].name for step in steps if index.nodes[step].name not in added]):
        readers = {node for step in steps for name in index.results(step) for node in index.readers(name)}
        further = tuple(sorted(readers)) if readers - set(steps) else index.around(steps)
        if set(further) <= set(steps):
            break
        steps = tuple(sorted({*steps, *further}))
    return names
