"""Batch checks: a row must give the same result among copies of itself, alone, and among other rows."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.core.results import Finding, Probe, ProbeName, Record
from trtmatrix.judge.determinism import Outcome, Spread, tally
from trtmatrix.judge.difference import are_equal, difference, total
from trtmatrix.judge.evidence import Limits
from trtmatrix.judge.levels import FP32
from trtmatrix.prepare.rows import batched_inputs, one_row
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import Cache
from trtmatrix.worker import tensors
from trtmatrix.worker.tensors import Tensors


class RowProbe(Record):
    inputs: Path
    """The first row of the first batch, `rows` times."""
    rows: int
    outputs: list[str]
    """Those in which the reference itself keeps a row's result apart from the other rows."""


def row_probes(cell: ReadyCell, checker: OutputChecker, cache: Cache) -> dict[ProbeName, RowProbe | str]:
    """Each probe, or why it cannot be made."""
    first = cell.dataset.batches[0]
    if first.size < 2:
        return dict.fromkeys(("identical-rows", "row-alone"), "the batch has one row")

    def probe(rows: int) -> RowProbe | str:
        inputs = one_row(first, 0, rows, cache)
        with suppress(NoReferenceError):
            if outputs := _independent_outputs(cell, checker, inputs, rows):
                return RowProbe(inputs=inputs, rows=rows, outputs=outputs)
        return "the model is not known to keep rows apart"

    takes_one = all(cell.job.profile[name][0][0] <= 1 for name in batched_inputs(first))
    return {
        "identical-rows": probe(first.size),
        "row-alone": probe(1) if takes_one else "the batch size is fixed",
    }


def _independent_outputs(cell: ReadyCell, checker: OutputChecker, inputs: Path, count: int) -> list[str]:
    reference = checker.on_any_inputs
    if reference is None:
        return []
    among_others, moved = (tensors.mapped(reference.outputs(feed)) for feed in (cell.sample, inputs))
    names = []
    for name in (spec.name for spec in cell.model.outputs if spec.name not in checker.ignored):
        whole, rows = among_others[name], moved[name]
        if whole.shape[:1] == (cell.dataset.batches[0].size,) and rows.shape == (count, *whole.shape[1:]):
            same = all(are_equal(row, whole[0]) for row in rows)
            error = total(() if same else (difference(row, whole[0]) for row in rows))
            # Well within the least that a runtime is allowed, so that a slight dependence blames none.
            limits = Limits(FP32.floor / 4, FP32.floor / 2 * error.largest_truth)
            if not (error.non_finite or error.mismatches or limits.exceeded_by(error)):
                names.append(name)
    return names


def judge_rows(
    check: RowProbe, moved: Tensors, usual: Tensors, spread: Callable[[Tensors, Tensors], Spread]
) -> Outcome:
    """`moved` is the cell's result for the probe's inputs, and `usual` that for the first batch."""
    names, setting = check.outputs, "alone" if check.rows == 1 else "in a batch filled with copies of it"
    if any(
        n not in moved or n not in usual or moved[n].shape != (check.rows, *usual[n].shape[1:]) for n in names
    ):
        message = f"A row's outputs have another shape {setting} than among other rows."
        return Probe(not_measured="the outputs' shapes differ"), _finding(True, message)
    results = [{name: usual[name][0] for name in names}]
    results += [{name: moved[name][row] for name in names} for row in range(check.rows)]
    keys = [
        str([xxhash.xxh3_64_digest(array.ravel().data) for array in result.values()]) for result in results
    ]

    def as_first_row(key: str) -> Tensors:
        whole = {name: np.array(usual[name]) for name in names}
        for name, row in results[keys.index(key)].items():
            whole[name][0] = row
        return usual | whole

    def distance(key: str, most_usual: str) -> Spread:
        return spread(as_first_row(key), as_first_row(most_usual))

    probe, widest = tally([(key, None) for key in keys], distance)
    if probe.distinct == 1:
        return probe, None
    equal = min(np.mean([np.mean(result[name] == results[0][name]) for name in names]) for result in results)
    apart = "" if widest.max_abs is None else f", and the rest are up to {widest.max_abs:.2g} apart"
    why = "more than rounding explains" if widest.beyond_rounding else "within rounding"
    message = (
        f"A row gives another result {setting} than as the first of a batch: "
        f"{equal:.2%} of its values agree{apart}, {why}."
    )
    return probe, _finding(widest.beyond_rounding, message)


def _finding(fails: bool, message: str) -> Finding:
    return Finding(kind="batch-dependent", severity="fail" if fails else "note", message=message)
