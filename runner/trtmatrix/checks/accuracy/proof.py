"""Says why an output would have passed even with a fault, and what to do about it."""

from collections.abc import Iterator, Sequence

from trtmatrix.checks.accuracy.batches import Looks
from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.config.settings import Metric
from trtmatrix.core.results import MetricResult
from trtmatrix.judge.difference import Differences
from trtmatrix.judge.levels import MOST_REL_L2
from trtmatrix.judge.metrics import outputs_scored, title, why_blind
from trtmatrix.judge.proof import unproven
from trtmatrix.runtime.ready import ReadyCell

_METRIC = "Give a metric for it under `metrics:`, which then judges it"
_INPUTS = "Give `inputs:` for which it has results"
_LIMITS = "Give limits for it under `tolerances:`"


def why_unproven(
    cell: ReadyCell,
    checker: OutputChecker,
    looks: Looks,
    errors: list[Differences],
    scores: Sequence[MetricResult],
) -> str | None:
    """A metric stands in for an output only if it could show a fault itself."""
    seeing, remark = [], ""
    for metric, score in zip(cell.plan.model.scored_by, scores, strict=False):
        truths = map(checker.reference, cell.dataset.batches)
        if why := why_blind(metric, metric.output or cell.model.outputs[0].name, truths, score.limit):
            remark += f" The metric '{title(metric)}' can show no fault, since {why}."
        else:
            seeing.append(metric)
    doubt = _first_doubt(cell, checker, looks, errors, seeing)
    return doubt and doubt + remark


def _first_doubt(
    cell: ReadyCell,
    checker: OutputChecker,
    looks: Looks,
    errors: list[Differences],
    metrics: Sequence[Metric],
) -> str | None:
    names = [spec.name for spec in cell.model.outputs]
    waived = {name for name, tolerance in checker.tolerances.items() if tolerance.ignore}
    if not metrics and waived.issuperset(names):
        return "Every output is ignored, so nothing was compared. Give a metric under `metrics:`."
    covered = waived.union(*(outputs_scored(metric, names) for metric in metrics))
    for name, why, advice in _doubts(cell, checker, looks, errors):
        if advice != _METRIC or name not in covered:
            if set(names) - {name, *checker.ignored}:
                advice += f", or set tolerances: {{{name}: {{ignore: true}}}}"
            return f"Output '{name}' {why}. {advice}."
    return None


def _doubts(
    cell: ReadyCell, checker: OutputChecker, looks: Looks, errors: list[Differences]
) -> Iterator[tuple[str, str, str]]:
    precision = cell.id.precision
    for name in checker.random:
        yield name, "is random by design", _METRIC
    truths = map(checker.truth, cell.dataset.batches)
    for name, why in unproven(truths, checker.traits.outputs, cell.dataset.synthetic).items():
        yield name, f"{why} in the reference, so it could not show a fault", _INPUTS
    for name, why in looks.unsettled.items():
        yield name, f"is too sensitive to judge element by element: {precision} rounding alone {why}", _METRIC
    # Assumed limits are wider than most measured ones, so they serve only where the reference cannot run.
    if looks.unprobed and checker.graph and checker.source is checker.on_any_inputs:
        for name in (name for name in errors[0] if name not in checker.tolerances):
            if any((error := batch[name]) is None or any(error.severity) for batch in errors):
                yield name, "differs from the reference, and the probes for its limits did not run", _LIMITS
    for name, limits in looks.limits.items():
        largest = max((error.largest_truth for batch in errors if (error := batch[name])), default=0)
        if 0 < MOST_REL_L2 * largest <= min(limits.negligible, checker.level.smallest):
            yield name, f"is too small for {precision} to resolve, so it could not show a fault", _INPUTS
