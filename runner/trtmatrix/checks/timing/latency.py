"""A cell's latency, and how it stands to its baseline, to higher precisions and to native TensorFlow."""

from collections.abc import Sequence

from trtmatrix.checks.timing.cell import TimedCell
from trtmatrix.checks.timing.gate import Gate
from trtmatrix.core.cells import Precision
from trtmatrix.core.check_result import CheckResult, Figures, ended, findings_of, happened_once, missed
from trtmatrix.core.results import Finding, Latency
from trtmatrix.judge import speed
from trtmatrix.judge.speed import END_TO_END, against_higher_precision, against_native

_HIGHER: dict[Precision, tuple[Precision, ...]] = {
    "tf32": ("fp32",),
    "fp16": ("tf32", "fp32"),
    "bf16": ("tf32", "fp32"),
    "int8": ("fp16", "bf16", "tf32", "fp32"),
    "fp8": ("fp16", "bf16", "tf32", "fp32"),
}


def latency_result(
    cell: TimedCell, gate: Gate, timed: Sequence[TimedCell], among: int, why_stopped: str
) -> CheckResult:
    if cell.failure:
        return ended("latency", cell.failure)
    if not cell.rounds:
        return missed("latency", f"Latency was not measured: {why_stopped}.")
    latency, findings = _gains(cell, speed.figures(cell.rounds, cell.cuda_graph), timed, among)
    findings += [
        happened_once(each) for failure in cell.passing_failures[:1] for each in findings_of(failure)
    ]
    findings += speed.launch_bound(latency, _why_no_graph(cell))
    result = gate.result(why_stopped)
    if not gate.against_baseline.obstacle:
        latency = _compared(latency, gate.against_baseline, why_stopped)
    return result.replace(figures=Figures(latency=latency), findings=[*findings, *result.findings])


def _compared(latency: Latency, gate: Gate, why_stopped: str) -> Latency:
    comparison = gate.comparison()
    latency = latency.replace(
        allowance=comparison.allowance,
        basis=speed.basis(comparison.kind),
        verdict=comparison.verdict,
        reason=gate.doubt(why_stopped) if comparison.verdict == "inconclusive" else None,
    )
    if not ((main := comparison.main) and (whole := comparison.ratio(END_TO_END))):
        return latency
    return latency.replace(
        ratio=main.value,
        compared_ms=(main.baseline, main.candidate),
        interval=(main.low, main.high),
        end_to_end_ratio=whole.value,
        end_to_end_compared_ms=(whole.baseline, whole.candidate),
        end_to_end_interval=(whole.low, whole.high),
    )


def _why_no_graph(cell: TimedCell) -> str:
    if cell.captures:
        return f"{cell.baseline or 'what it is compared with'} cannot capture one"
    if cell.checked.ready.environment.description.versions.get("cuda_binding") == "pycuda":
        return f"{cell.id.environment} has only PyCUDA, and needs cuda-python for one"
    return f"{cell.id.environment} cannot capture one of this model"


def _gains(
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
