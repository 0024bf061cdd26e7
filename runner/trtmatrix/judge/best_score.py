"""Whichever rows come and go, the best score is a maximum, and moves no further than a score does."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.pairing import Columns
from trtmatrix.judge.surprises import NEIGHBOUR, ROW_MARGIN

# Fewer values, or one of more columns, may be in order by chance.
_FEWEST_DISTINCT, _MOST_COLUMNS = 8, 16


def moved_best_score(name: str, got: Array, columns: Columns, evidence: Evidence) -> bool:
    """Scores are known by falling from row to row in the reference."""
    if evidence.traits_of(name).in_order or not is_float(got):
        return False
    usual, level = columns.table(evidence.unrounded[name]), evidence.level_of(name)
    steps = np.diff(usual, axis=1)
    falling = (steps <= 0).all(1) & ((steps < 0).sum(1) >= _FEWEST_DISTINCT - 1)
    if not falling.any() or usual.shape[2] > _MOST_COLUMNS:
        return False
    ours, truth, *probes = (
        np.flip(np.sort(columns.table(array), 1), 1)
        for array in (got, evidence.truth[name], *(run.outputs[name] for run in evidence.rounded))
    )
    if not all(table.size for table in (ours, truth, *probes)):
        return False
    limit = level.floor * np.abs(truth).max(1)
    for table, run in zip(probes, evidence.rounded, strict=True):
        moves = np.abs(table[:, : usual.shape[1]] - usual[:, : table.shape[1]])
        noise = level.weigh(run.scale) * np.maximum(moves[:, 0], np.median(moves, axis=1))
        limit = np.max([limit, ROW_MARGIN * level.margin * noise, NEIGHBOUR * moves[:, 0]], axis=0)
    return bool((falling & (np.abs(ours[:, 0] - truth[:, 0]) > limit)).any())
