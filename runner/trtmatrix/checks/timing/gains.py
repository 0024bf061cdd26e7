"""Whether a lower precision gains anything over a higher one, and TensorRT over native TensorFlow."""

from collections.abc import Sequence

from trtmatrix.checks.timing.rounds import TimedCell
from trtmatrix.core.cells import Precision
from trtmatrix.core.results import Finding, Latency
from trtmatrix.judge.speed import against_higher_precision, against_native

_HIGHER: dict[Precision, tuple[Precision, ...]] = {
    "tf32": ("fp32",),
    "fp16": ("tf32", "fp32"),
    "bf16": ("tf32", "fp32"),
    "int8": ("fp16", "bf16", "tf32", "fp32"),
    "fp8": ("fp16", "bf16", "tf32", "fp32"),
}


def judge_gains(
    cell: TimedCell, latency: Latency, timed: Sequence[TimedCell], among: int
) -> tuple[Latency, list[Finding]]:
    environment, precision = cell.checked.ready.plan.environment, cell.id.precision
    alike = {
        other.id.precision: other.rounds
        for other in timed
        if other.id.environment == cell.id.environment and other.cuda_graph == cell.cuda_graph
    }
    losses = (
        against_higher_precision(cell.rounds, alike[higher], higher, among, environment.on_gpu)
        for higher in _HIGHER.get(precision, ())
        if higher in alike
    )
    findings = [loss for loss in losses if loss][:1]
    natives = [
        other
        for other in timed
        if other.checked.ready.plan.environment.backend == "tensorflow" and other.device is cell.device
    ]
    if environment.family == "tensorrt" and natives:
        # TensorFlow as people run it by default, unless it was measured at this very precision.
        order = (precision, "tf32", "fp32", "fp16", "bf16", "int8")
        native = min(natives, key=lambda other: order.index(other.id.precision))
        latency, slower = against_native(latency, cell.rounds, native.rounds, str(native.id), among)
        findings += [slower] if slower else []
    return latency, findings
