"""Makes inner tensors outputs too, so that no runtime can fuse across them."""

from collections.abc import Sequence
from difflib import get_close_matches

import onnx_ir as ir

from trtmatrix.core.errors import InputError
from trtmatrix.graph.editor import cast_output
from trtmatrix.graph.ir_tools import infer_types
from trtmatrix.graph.staged import Graph
from trtmatrix.graph.staging import derive_graph
from trtmatrix.store.cache import Cache


def with_extra_outputs(graph: Graph, names: Sequence[str], cache: Cache) -> Graph:
    def edit(model: ir.Model) -> None:
        inner = {str(v.name): v for node in model.graph for v in node.outputs if not v.is_graph_output()}
        infer_types(model)
        for name in dict.fromkeys(names):
            if name not in inner:
                hint = "".join(f" Did you mean '{close}'?" for close in get_close_matches(name, inner, 1))
                raise InputError(f"the model has no inner tensor '{name}'.{hint}")
            model.graph.outputs.append(inner[name])
            if inner[name].dtype == ir.DataType.BFLOAT16:  # NumPy has no such type.
                cast_output(model.graph, inner[name], ir.DataType.FLOAT)

    return derive_graph(graph, cache, ("extra outputs", tuple(names)), edit) if names else graph
