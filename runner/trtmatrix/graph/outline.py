"""What settings can name in a graph, kept in the cache so that a second run parses nothing."""

from pathlib import Path

import onnx
from pydantic import BaseModel

from trtmatrix.graph import onnx_file
from trtmatrix.graph.index import inner_nodes
from trtmatrix.graph.staged import Graph
from trtmatrix.store.cache import Cache

_NEWER = {"BFLOAT16": "bf16", "FLOAT8E4M3FN": "fp8", "FLOAT4E2M1": "fp4", "INT4": "int4"}


class Outline(BaseModel):
    nodes: dict[str, str]
    """Each one's operator type."""
    newer_types: set[str]
    """Those that builder flags do not serve."""


def newer_types(model: onnx.ModelProto) -> set[str]:
    types = {tensor.data_type for tensor in model.graph.initializer}
    for attribute in (attribute for node in onnx_file.nodes(model) for attribute in node.attribute):
        types.add(attribute.i if attribute.name in ("to", "output_dtype") else attribute.t.data_type)
    return {name for key, name in _NEWER.items() if getattr(onnx.TensorProto, key) in types}


def outline_of(graph: Graph, cache: Cache) -> Outline:
    def write(folder: Path) -> None:
        model = onnx.load(graph.path, load_external_data=False)
        outline = Outline(
            nodes={inner.name: inner.op_type for node in model.graph.node for inner in inner_nodes(node)},
            newer_types=newer_types(model),
        )
        (folder / "outline.json").write_text(outline.model_dump_json(), encoding="utf-8")

    return Outline.model_validate_json(
        (cache.entry("outlines", graph.digest, write) / "outline.json").read_bytes()
    )
