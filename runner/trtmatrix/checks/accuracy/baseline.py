"""Compares cells' outputs with each other, beyond comparing each with the reference."""

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.core.check_result import CheckResult, Figures, made, not_applicable
from trtmatrix.core.results import Finding, OutputAccuracy
from trtmatrix.judge.difference import Difference, differences, finite, total

# Within its limit, an output still fails when it is this many times further off than the baseline's and
# than plain rounding is. Errors of a few elements scatter too widely for that.
_WORSE_THAN_BASELINE, _WORSE_THAN_ROUNDING, _FEWEST_ELEMENTS = 4, 4, 256


def check_against_baseline(cell: CheckedCell, baseline: CheckedCell) -> CheckResult:
    accuracy, earlier = cell.figures.accuracy, baseline.figures.accuracy
    if not (accuracy and earlier):
        return not_applicable("baseline", "there is no reference to measure either against")
    apart, outputs, findings = apart_from(cell, baseline), [], []
    for output, before in zip(accuracy.outputs, earlier.outputs, strict=True):
        if (distance := apart.get(output.name)) and output.rel_l2 is not None:
            output = output.replace(baseline_rel_l2=finite(distance.rel_l2))
        if bound := _exceeded_bound(cell, output, before):
            noise = cell.limits[output.name].noise_rel_l2
            message = (
                f"Output '{output.name}' is off by {output.rel_l2:.2g} in relative L2, where {cell.baseline} "
                f"is off by {before.rel_l2:.2g} and rounding explains {noise:.2g}."
            )
            findings.append(Finding(kind="inaccurate", severity="fail", message=message, output=output.name))
            output = output.replace(passed=False, limit_rel_l2=bound)
        outputs.append(output)
    figures = Figures(accuracy=accuracy.replace(outputs=outputs))
    return CheckResult(check=made("baseline", accuracy.samples), figures=figures, findings=findings)


def _exceeded_bound(cell: CheckedCell, output: OutputAccuracy, before: OutputAccuracy) -> float | None:
    traits = cell.expected.original.traits.outputs.get(output.name)
    if output.name in cell.ready.plan.model.tolerances or traits is None or traits.stepwise:
        return None
    if not (output.passed and output.rel_l2 and before.rel_l2 and output.elements >= _FEWEST_ELEMENTS):
        return None
    noise, floor = cell.limits[output.name].noise_rel_l2, cell.expected.checker.level.floor
    bound = max(_WORSE_THAN_BASELINE * before.rel_l2, _WORSE_THAN_ROUNDING * noise, floor)
    return bound if noise and output.rel_l2 > bound else None


def apart_from(cell: CheckedCell, other: CheckedCell) -> dict[str, Difference | None]:
    indices = range(len(cell.ready.dataset.batches))
    batches = [differences(cell.ready.got(index), other.ready.got(index)) for index in indices]
    parts = {name: [batch.get(name) for batch in batches] for name in batches[0]}
    return {name: total(filter(None, errors)) if all(errors) else None for name, errors in parts.items()}
