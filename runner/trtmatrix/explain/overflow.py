"""Lists the tensors that leave FP16's range."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.core.results import Explanation
from trtmatrix.graph.editor import PEAK
from trtmatrix.graph.index import GraphIndex
from trtmatrix.graph.staged import Batch
from trtmatrix.worker import tensors

_LARGEST = float(np.finfo(np.float16).max)
_MOST_LISTED = 12


def beyond_range(cutter: GraphCutter, batch: Batch) -> dict[str, float]:
    """Each such tensor's largest finite magnitude, in the graph's order."""
    index, inputs = cutter.index, tensors.mapped(batch.inputs)
    names = [*inputs, *(name for step in index.steps for name in index.results(step))]
    floats = [name for name in names if index.types.get(name) in (ir.DataType.FLOAT, ir.DataType.FLOAT16)]
    peaks = cutter.summaries(floats, PEAK, inputs)
    return {name: float(peak) for name, peak in peaks.items() if _LARGEST < peak < np.inf}


def explain_range(peaks: dict[str, float], batch: Batch) -> Explanation:
    listed = ", ".join(f"{name} ({peak:.3g})" for name, peak in list(peaks.items())[:_MOST_LISTED])
    more = f" and {len(peaks) - _MOST_LISTED} more" if len(peaks) > _MOST_LISTED else ""
    text = f"FP16 ends at {_LARGEST:g}. On {batch.name}, these go beyond: {listed}{more}."
    return Explanation(title="Tensors beyond FP16's range", text=text)


def nodes_beside(index: GraphIndex, names: Collection[str]) -> set[str]:
    """A tensor stays wide only if the nodes on both sides of it do."""
    sides = {node for name in names for node in (index.producer.get(name), *index.readers(name))}
    return {index.nodes[node].name for node in sides if node is not None}


def first_to_overflow(index: GraphIndex, names: Collection[str], among: Collection[str]) -> list[str]:
    """Those of `among` that make such a tensor out of ones that fit, or else read one from outside."""
    nodes = [node for node in index.nodes if node.name in among]
    first = [n for n in nodes if set(n.output) & set(names) and not set(n.input) & set(names)]
    return [node.name for node in first or nodes]
