"""Compares cells' outputs with each other, beyond comparing each with the reference."""

import math

from trtmatrix.checks.accuracy.far_worse import FAR_WORSE, far_worse_outputs, is_cpu_fp32
from trtmatrix.checks.accuracy.rescaled import rescaled_outputs
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.check_result import CheckResult, Figures, made, not_applicable
from trtmatrix.core.results import Finding, OutputAccuracy
from trtmatrix.judge.difference import Difference, Differences, differences, finite, total

# Within its limit, an output still fails when it is this many times further off than the baseline's and
# than plain rounding is. Errors of a few elements scatter too widely for that.
_WORSE_THAN_BASELINE, _WORSE_THAN_ROUNDING, _FEWEST_ELEMENTS = 4, 4, 256
_FEWEST_ON_A_CPU = 16


def check_against_baseline(cell: CheckedCell, baseline: CheckedCell) -> CheckResult:
    accuracy, earlier = cell.figures.accuracy, baseline.figures.accuracy
    if not (accuracy and earlier):
        return not_applicable("baseline", "there is no reference to measure either against")
    by_batch, outputs, findings = _apart_by_batch(cell, baseline), [], _changed_types(cell, baseline)
    apart = _in_all(by_batch)
    changed = [
        o.name for o in accuracy.outputs if o.passed and (not (d := apart.get(o.name)) or any(d.severity))
    ]
    index, unexplained = far_worse_outputs(cell, baseline, changed)
    remark = f", where {cell.baseline} is far closer to the right result" if unexplained else ""
    if not unexplained:
        index, unexplained = rescaled_outputs(cell, baseline, by_batch, changed)
    for output, before in zip(accuracy.outputs, earlier.outputs, strict=True):
        if (distance := apart.get(output.name)) and output.rel_l2 is not None:
            output = output.replace(baseline_rel_l2=finite(distance.rel_l2))
        text = None
        if exceeded := _exceeded_bound(cell, baseline, output, before):
            bound, noise = exceeded
            text = (
                f"is off by {output.rel_l2:.2g} in relative L2, where {cell.baseline} is off by "
                f"{before.rel_l2:.2g} and rounding explains {noise:.2g}"
            )
            output = output.replace(limit_rel_l2=bound)
        elif fault := unexplained.get(output.name):
            text = f"{fault.text}. It shows in {cell.ready.dataset.batches[index].name}{remark}"
        if text:
            message = f"Output '{output.name}' {text}."
            findings.append(Finding(kind="inaccurate", severity="fail", message=message, output=output.name))
            output = output.replace(passed=False)
        outputs.append(output)
    failing = index if unexplained and cell.figures.failing_batch is None else None
    figures = Figures(accuracy=accuracy.replace(outputs=outputs), failing_batch=failing)
    return CheckResult(check=made("baseline", accuracy.samples), figures=figures, findings=findings)


def _changed_types(cell: CheckedCell, baseline: CheckedCell) -> list[Finding]:
    """As from TensorRT 8, which narrows int64 to int32, to 10."""
    now, before = ({name: a.dtype for name, a in side.ready.got(0).items()} for side in (cell, baseline))
    return [
        Finding(
            kind="type-changed",
            severity="warning",
            message=f"Output '{name}' is {now[name]}, and {before[name]} in {cell.baseline}. "
            "Change any code that reads it from a buffer.",
            output=name,
        )
        for name in now
        if before.get(name, now[name]) != now[name]
    ]


def _exceeded_bound(
    cell: CheckedCell, baseline: CheckedCell, output: OutputAccuracy, before: OutputAccuracy
) -> tuple[float, float] | None:
    """The bound, and the noise that it rests on."""
    checker, name = cell.expected.checker, output.name
    traits = cell.expected.original.traits.outputs.get(name)
    if name in checker.tolerances or traits is None or traits.stepwise:
        return None
    if not (output.passed and output.rel_l2) or before.rel_l2 is None:
        return None
    level, noise = checker.level, cell.limits[name].noise_rel_l2
    if checker.quantized:  # Quantizing more layers than the baseline did is no excuse.
        noise = min(noise, baseline.limits[name].noise_rel_l2)
    bounds = []
    if output.elements >= _FEWEST_ELEMENTS:
        bounds.append(max(_WORSE_THAN_BASELINE * before.rel_l2, _WORSE_THAN_ROUNDING * noise))
    # The probes allow for tensor cores. A CPU's FP32 stays far within them.
    if is_cpu_fp32(cell.ready, checker) and output.elements >= _FEWEST_ON_A_CPU:
        bounds.append(max(FAR_WORSE * before.rel_l2, noise))
    bound = max(min(bounds, default=math.inf), level.floor)
    return (bound, noise) if noise and output.rel_l2 > bound else None


def apart_from(cell: CheckedCell, other: CheckedCell) -> dict[str, Difference | None]:
    return _in_all(_apart_by_batch(cell, other))


def _apart_by_batch(cell: CheckedCell, other: CheckedCell) -> list[Differences]:
    indices = range(len(cell.ready.dataset.batches))
    return [differences(cell.ready.got(index), other.ready.got(index)) for index in indices]


def _in_all(batches: list[Differences]) -> dict[str, Difference | None]:
    parts = {name: [batch.get(name) for batch in batches] for name in batches[0]}
    return {name: total(filter(None, errors)) if all(errors) else None for name, errors in parts.items()}
