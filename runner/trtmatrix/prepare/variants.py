"""A model with a precision written into its graph. It is made once, and every environment gets the same."""

from collections.abc import Callable

import onnx_ir as ir

from trtmatrix.config.settings import Model
from trtmatrix.core.cells import Precision
from trtmatrix.core.errors import InputError
from trtmatrix.core.log import Progress
from trtmatrix.graph.convert import AlreadyConvertedError, ConversionError
from trtmatrix.graph.convert.half import to_half
from trtmatrix.graph.convert.int8 import to_int8
from trtmatrix.graph.staged import Dataset, Graph, StagedModel
from trtmatrix.graph.staging import derive_graph
from trtmatrix.prepare.model import blaming, stage_onnx
from trtmatrix.store.cache import Cache

_FORMAT = 1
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
            return _checked(stage_onnx(model.files[precision], cache, progress), staged)
    graph = staged.graph
    if graph is None:
        raise ConversionError(f"{name} did not convert to ONNX: {staged.conversion_error}")
    if precision in ("fp32", "tf32"):
        return graph
    if precision == "fp8":
        raise ConversionError(f"fp8 needs a model that is already quantized: set models.{name}.files.fp8.")
    data = calibration() if precision == "int8" else None

    def convert(loaded: ir.Model) -> None:
        progress(f"converting to {precision}")
        if data:
            to_int8(loaded, graph.path.parent, data)
        else:
            to_half(loaded, _HALF_TYPES[precision], model.keep_fp32)

    key = (_FORMAT, graph.digest, precision, data.digest if data else sorted(model.keep_fp32))
    if cache.find("as-given", key):
        return graph
    try:
        with blaming(name, "keep_fp32"):
            return derive_graph(graph, cache, key, convert)
    except AlreadyConvertedError:
        cache.entry("as-given", key, lambda _: None)
        return graph


def _checked(graph: Graph, staged: StagedModel) -> Graph:
    for role, original, given in (
        ("inputs", staged.inputs, graph.inputs),
        ("outputs", staged.outputs, graph.outputs),
    ):
        wanted, found = sorted(spec.name for spec in original), sorted(spec.name for spec in given)
        if wanted != found:
            raise InputError(f"its {role} are {', '.join(found)}, but the model's are {', '.join(wanted)}.")
    types = {spec.name: spec.dtype for spec in staged.inputs}
    for spec in graph.inputs:
        if spec.dtype != types[spec.name]:
            raise InputError(
                f"its input '{spec.name}' is {spec.dtype}, but the model's is {types[spec.name]}. "
                "Both get the same data, so convert it with the input types kept (keep_io_types)."
            )
    return graph
