"""Finds outputs, or parts of them, that are the baseline's but for a factor."""

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.judge.difference import Differences, is_float
from trtmatrix.judge.factors import may_be_scaled, scaled_values, wrong_factor
from trtmatrix.judge.fault import Fault

_MOST_BATCHES = 2


def rescaled_outputs(
    cell: CheckedCell, baseline: CheckedCell, apart: list[Differences], names: list[str]
) -> tuple[int, dict[str, Fault]]:
    """A batch, and one such output of it."""
    checker = cell.expected.checker
    for name in (name for name in names if name not in checker.tolerances):
        sizes = {
            index: error.relative_sum / error.changed
            for index, batch in enumerate(apart)
            if (error := batch.get(name)) and may_be_scaled(error, checker.level)
        }
        for index in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_BATCHES]:
            if fault := _fault(cell, baseline, index, name):
                return index, {name: fault}
    return 0, {}


def _fault(cell: CheckedCell, baseline: CheckedCell, index: int, name: str) -> Fault | None:
    checker, got = cell.expected.checker, cell.ready.got(index)[name]
    if not (is_float(got) and (scaled := scaled_values(got, baseline.ready.got(index)[name], checker.level))):
        return None
    return wrong_factor(name, got, scaled, checker.evidence(cell.ready.dataset.batches[index], thorough=True))
