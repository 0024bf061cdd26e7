"""Whether a cell exists in a runtime, and how it gets its precision there. `run` and `plan` both ask."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

from trtmatrix.config.paths import is_tensorflow
from trtmatrix.config.plan import CellPlan
from trtmatrix.config.settings import TENSORFLOW_BACKENDS
from trtmatrix.core.cells import Method
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Cause, Failure


def require_format(plan: CellPlan) -> None:
    if plan.environment.backend in TENSORFLOW_BACKENDS and not is_tensorflow(plan.model.path):
        raise _refusal("TensorFlow cannot run an ONNX model", "wrong-format")


def method_of(
    plan: CellPlan,
    precisions: Mapping[Any, Sequence[str]],
    runtime: str,
    device: str,
    types: Collection[str] = (),
) -> Method:
    """`precisions` are the runtime's, with their methods. `types` are the graph's that need strong typing."""
    precision, wanted = plan.id.precision, plan.environment.method
    if not (methods := precisions.get(precision)):
        raise _refusal(f"{precision} does not exist in {runtime} on {device}")
    if plan.prebuilt:  # It is judged like any engine whose builder chose the types.
        return "flags"
    by_flags = plan.environment_file and wanted == "flags" and precision in ("fp16", "bf16")
    if precision == "fp8" and not (plan.file or "fp8" in types):
        raise _refusal("fp8 needs a quantized model of your own, under files: {fp8: ...}")
    if (types or (plan.file and not by_flags)) and "graph" in methods:
        return "graph"
    if wanted and wanted not in methods and precision not in ("fp32", "tf32"):
        raise _refusal(f"{runtime} cannot apply {precision} by method: {wanted}")
    return wanted if wanted and wanted in methods else cast(Method, methods[0])


def _refusal(text: str, cause: Cause = "unsupported") -> FailureError:
    return FailureError(Failure(stage="start", cause=cause, text=text))
