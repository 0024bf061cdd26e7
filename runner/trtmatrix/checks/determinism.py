"""Measures how far one cell's results are apart, and whether rounding explains it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.rows import judge_rows
from trtmatrix.core.check_result import CheckResult
from trtmatrix.judge import determinism
from trtmatrix.judge.determinism import ProcessRuns, Spread, not_measured
from trtmatrix.judge.difference import differences, finite, is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors


def check_determinism(cell: CheckedCell, timed: Sequence[ProcessRuns]) -> CheckResult:
    """`timed` are the processes of the timing rounds."""
    ready, execution, spread = cell.ready, cell.execution, partial(_spread, cell)

    def distance(digest: str, usual: str) -> Spread:
        """Workers keep the first few results, and any that lies further out."""
        odd, other = (next(ready.classes.glob(f"*/{name}"), None) for name in (digest, usual))
        return spread(tensors.mapped(odd), tensors.mapped(other or ready.outputs(0))) if odd else Spread()

    rows = {
        name: not_measured(probe)
        if isinstance(probe, str)
        else judge_rows(probe, ready.got(name), ready.got(0), spread)
        for name, probe in execution.rows.items()
    }
    keeps_builds = ready.environment.description.builds != "none"
    return determinism.judge(
        [execution.process, *timed], execution.concurrent, rows, distance, keeps_builds=keeps_builds
    )


def _spread(cell: CheckedCell, odd: Tensors, usual: Tensors) -> Spread:
    """Both are results for the first batch."""
    checker, errors = cell.expected.checker, differences(odd, usual)
    beyond = set()
    for name, error in errors.items():
        if error is None or error.non_finite or error.mismatches:
            beyond.add(name)
        elif is_float(usual[name]):
            limit = cell.limits.get(name) or Evidence(checker.level, {}).limits(name, error.largest_truth)
            beyond |= {name} if limit.exceeded_by(error) else set()
    # Behind a comparison or a choice, the last bit can make a large step. There, two right results agree.
    if stepwise := beyond & {name for name, traits in checker.traits.outputs.items() if traits.stepwise}:
        with suppress(NoReferenceError):
            wrong = [checker.judge(cell.ready.dataset.batches[0], side)[0] for side in (odd, usual)]
            beyond -= stepwise.difference(*wrong)
    measured = [error for error in errors.values() if error]
    if not measured or any(error.non_finite for error in measured):
        return Spread(beyond_rounding=bool(beyond) or odd.keys() != usual.keys())
    max_abs, rel_l2 = max(error.max_abs for error in measured), max(error.rel_l2 for error in measured)
    return Spread(finite(max_abs), finite(rel_l2), bool(beyond))
