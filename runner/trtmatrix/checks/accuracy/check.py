"""Compares a cell's outputs with the truth: one streaming pass, and a closer look at a few batches."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from trtmatrix.checks.accuracy.batches import Looks, look_closer
from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.checks.accuracy.losses import blame, separate_losses
from trtmatrix.checks.accuracy.metrics import judge_metric
from trtmatrix.checks.accuracy.proof import why_unproven
from trtmatrix.checks.accuracy.stale import stale_outputs
from trtmatrix.core.arrays import Array
from trtmatrix.core.check_result import CheckResult, Figures, made, missed
from trtmatrix.core.results import Accuracy, Finding, OutputAccuracy
from trtmatrix.judge.difference import Difference, Differences, chunks, differences, finite, is_float, total
from trtmatrix.judge.evidence import Limits
from trtmatrix.judge.fault import Fault
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell

_HISTOGRAM_CHUNKS = 32
_UNLUCKY_SHARE = 0.01


def check_accuracy(cell: ReadyCell, expected: Expectation) -> tuple[CheckResult, dict[str, Limits]]:
    """The result, and the limits that each output was held to."""
    try:
        return _judge(cell, expected)
    except NoReferenceError as error:
        reason = f"The reference runtime cannot run this model, so give `expected:` outputs. {error}"
        if error.failure.stage == "inference":
            reason = (
                f"The reference rejects the inputs. Give other `inputs:`, or `expected:` outputs. {error}"
            )
        return missed("accuracy", reason), {}


def compute_ahead(cell: ReadyCell, expected: Expectation) -> None:
    """Fills the cache while the cell builds and runs. Any error shows again where the result is used."""
    expected.checker.evidence(cell.dataset.batches[0])
    for batch in cell.dataset.batches:
        expected.original.truth(batch)


def _judge(cell: ReadyCell, expected: Expectation) -> tuple[CheckResult, dict[str, Limits]]:
    batches = cell.dataset.batches

    def errors_against(checker: OutputChecker) -> list[Differences]:
        return [differences(cell.got(index), checker.truth(batch)) for index, batch in enumerate(batches)]

    overall = errors_against(expected.original)
    looks = look_closer(
        cell, expected.checker, errors_against(expected.checker) if expected.quantized else overall
    )
    if not looks.faults:
        looks.batch, looks.faults = stale_outputs(cell, expected.checker)
    outputs = [
        _summarise(cell, expected, spec.name, [batch[spec.name] for batch in overall], looks)
        for spec in cell.model.outputs
        if spec.name in overall[0]
    ]
    findings = [_finding(cell, expected, name, fault, looks.batch) for name, fault in looks.faults.items()]
    findings += _non_finite_noise(cell, expected.original)
    outputs, losses = separate_losses(cell, expected, outputs, looks)
    scored, unjudged = [], {*looks.unsettled, *expected.original.ignored}
    if not any(output.non_finite for output in outputs) and _can_be_scored(cell, expected, overall, looks):
        scored = [judge_metric(cell, expected, metric, unjudged) for metric in cell.plan.model.scored_by]
    scores = [score for score, _ in scored]
    doubt = why_unproven(cell, expected.checker, looks, overall, scores)
    samples = sum(batch.rows or batch.size or 1 for batch in batches)
    accuracy = Accuracy(
        against=expected.against,
        corrected_at=list(expected.corrected_at),
        samples=samples,
        outputs=outputs,
        metrics=scores,
    )
    result = CheckResult(
        check=made("accuracy", samples, unless=doubt),
        figures=Figures(accuracy=accuracy, failing_batch=looks.batch if looks.faults else None),
        findings=[*findings, *losses, *(finding for _, finding in scored if finding)],
    )
    return result, looks.limits


def _summarise(
    cell: ReadyCell, expected: Expectation, name: str, errors: list[Difference | None], looks: Looks
) -> OutputAccuracy:
    result = OutputAccuracy(name=name, passed=name not in looks.faults)
    comparable = {index: error for index, error in enumerate(errors) if error}
    if not comparable:
        return result
    index = max(comparable, key=lambda index: comparable[index].severity)
    batch, whole = cell.dataset.batches[index], total(comparable.values())
    truth = expected.original.truth(batch)[name]
    result = result.replace(elements=whole.elements, non_finite=whole.non_finite)
    if any(whole.severity):
        result = result.replace(worst_sample=batch.name, worst_element=_position(whole.worst, truth))
    if whole.non_finite:
        return result
    if not is_float(truth):
        return result.replace(max_abs=finite(whole.max_abs), mismatches=whole.mismatches)
    return result.replace(
        max_abs=finite(whole.max_abs),
        rel_l2=finite(whole.rel_l2),
        cosine=whole.cosine,
        mean_rel=whole.mean_rel,
        limit_rel_l2=finite(looks.limits[name].rel_l2),
        limit_max_abs=finite(looks.limits[name].max_abs),
        histogram=_histogram(cell.got(index)[name], truth),
    )


def _finding(cell: ReadyCell, expected: Expectation, name: str, fault: Fault, index: int) -> Finding:
    batch = cell.dataset.batches[index]
    where = f"It shows in {batch.name}"
    if fault.element is not None:
        where = (
            f"The worst is at {_position(fault.element, expected.checker.truth(batch)[name])} in {batch.name}"
        )
    message = f"Output '{name}' {fault.text}. {where}. {blame(cell, expected, index, name)}"
    return Finding(kind=fault.kind, severity="fail", message=message, output=name)


def _non_finite_noise(cell: ReadyCell, checker: OutputChecker) -> Iterator[Finding]:
    """Random outputs are not compared, but must be as finite as the reference's, short of an unlucky draw."""
    for name in (name for name in checker.random if name not in checker.tolerances):
        for index, batch in enumerate(cell.dataset.batches):
            got, right = cell.got(index).get(name), checker.reference(batch).get(name)
            if got is None or right is None or not np.isfinite(right).all():
                continue
            if (lost := int((~np.isfinite(got)).sum())) > _UNLUCKY_SHARE * got.size:
                message = f"Output '{name}' has {lost} of {got.size} values NaN or infinite, in {batch.name}."
                yield Finding(kind="non-finite", severity="fail", message=message, output=name)
                break


def _can_be_scored(cell: ReadyCell, expected: Expectation, overall: list[Differences], looks: Looks) -> bool:
    """Only detections, and outputs whose length rounding decides, may come in another shape."""
    reshaped = (expected.checker.detections | looks.unsettled.keys()) & cell.got(0).keys()
    return all(error or name in reshaped for batch in overall for name, error in batch.items())


def _histogram(got: Array, truth: Array) -> dict[int, int]:
    counts: Counter[int] = Counter()
    with np.errstate(all="ignore"):
        for _, (_, (piece, right)) in zip(range(_HISTOGRAM_CHUNKS), chunks(got, truth), strict=False):
            decades = np.floor(np.log10(np.abs(piece.astype(np.float64) - right)))
            values, times = np.unique(decades[np.isfinite(decades)].astype(int), return_counts=True)
            counts.update(dict(zip(values.tolist(), times.tolist(), strict=True)))
    return dict(sorted(counts.items()))


def _position(flat: int, array: Array) -> list[int]:
    return [int(index) for index in np.unravel_index(flat, array.shape)]
