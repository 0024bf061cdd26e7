"""A model with a precision written into its graph. It is made once, and every environment gets the same."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from trtmatrix.config.section import closest
from trtmatrix.config.settings import Model
from trtmatrix.core.cells import Precision
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import Progress
from trtmatrix.graph.convert import AlreadyConvertedError, ConversionError
from trtmatrix.graph.convert.half import to_half
from trtmatrix.graph.convert.int8 import to_int8
from trtmatrix.graph.outline import outline_of
from trtmatrix.graph.staged import Dataset, Graph, StagedModel
from trtmatrix.graph.staging import derive_graph
from trtmatrix.prepare.inputs.shapes import fits, show
from trtmatrix.prepare.model import blaming, stage_onnx
from trtmatrix.store.cache import Cache
from trtmatrix.worker.build_options import matches

_FORMAT = 2
_HALF_TYPES = {"fp16": ir.DataType.FLOAT16, "bf16": ir.DataType.BFLOAT16}


def variant_of(
    name: str,
    model: Model,
    staged: StagedModel,
    precision: Precision,
    calibration: Callable[[], Dataset],
    cache: Cache,
    progress: Progress,
) -> Graph:
    if precision in model.files:
        with blaming(name, f"files.{precision}"):
            return given_graph(model.files[precision], staged, cache, progress)
    graph = staged.graph
    if graph is None:
        raise ConversionError(f"{name} did not convert to ONNX: {staged.conversion_error}")
    if precision in ("fp32", "tf32"):
        return graph
    if precision == "fp8":
        if "fp8" in outline_of(graph, cache).newer_types:
            return graph
        raise ConversionError(f"fp8 needs a model that is already quantized: set models.{name}.files.fp8.")
    data = calibration() if precision == "int8" else None
    keep = [] if data else kept_nodes(name, model.keep_fp32, graph, cache)

    def convert(loaded: ir.Model) -> None:
        progress(f"converting to {precision}")
        if data:
            to_int8(loaded, graph.path.parent, data)
        else:
            to_half(loaded, _HALF_TYPES[precision], keep)

    key = (_FORMAT, graph.digest, precision, data.digest if data else keep)
    if cache.find("as-given", key):
        return graph
    try:
        return derive_graph(graph, cache, key, convert)
    except AlreadyConvertedError:
        cache.entry("as-given", key, lambda _: None)
        return graph


def kept_nodes(name: str, keep: Sequence[str], graph: Graph, cache: Cache) -> list[str]:
    """Each entry is a node's name, or else an operator type or a pattern."""
    nodes, kept = outline_of(graph, cache).nodes if keep else {}, set()
    for entry in keep:
        found = (
            [entry] if entry in nodes else [n for n, op in nodes.items() if entry == op or matches(entry, n)]
        )
        if not found:
            close = closest(entry, {*nodes, *nodes.values()})
            hint = f" Did you mean '{close}'?" if close else ""
            raise InputError(f"models.{name}.keep_fp32: the model has no node '{entry}'.{hint}")
        kept.update(found)
    return sorted(kept)


def given_graph(file: str, staged: StagedModel, cache: Cache, progress: Progress) -> Graph:
    graph = stage_onnx(file, cache, progress)
    for role, original, given in (
        ("inputs", staged.inputs, graph.inputs),
        ("outputs", staged.outputs, graph.outputs),
    ):
        wanted, found = sorted(spec.name for spec in original), sorted(spec.name for spec in given)
        if wanted != found:
            raise InputError(f"its {role} are {', '.join(found)}, but the model's are {', '.join(wanted)}.")
    types = {spec.name: spec.dtype for spec in staged.inputs}
    for spec in graph.inputs:
        if spec.dtype != types[spec.name] and (spec.dtype, types[spec.name]) != ("float16", "float32"):
            raise InputError(
                f"its input '{spec.name}' is {spec.dtype}, but the model's is {types[spec.name]}. "
                "Both get the same data, so convert it with the input types kept (keep_io_types)."
            )
    return graph


def check_shapes(given: Graph, model: Model, dataset: Dataset) -> None:
    """A shape that the user's graph rejects would count as a failure of the release that runs it."""
    for spec in given.inputs:
        ranges = [profile[spec.name] for profile in model.profiles if spec.name in profile]
        for source, shapes in (
            ("a batch has", [dataset.smallest[spec.name], dataset.largest[spec.name]]),
            ("`profile` reaches", [end for each in ranges for end in (each.min, each.max)]),
        ):
            for shape in shapes:
                if not fits(shape, spec.shape):
                    raise InputError(
                        f"its input '{spec.name}' is {show(spec.shape)}, but {source} {show(shape)}. "
                        "Export it with the model's axes, or test only shapes that it takes."
                    )
