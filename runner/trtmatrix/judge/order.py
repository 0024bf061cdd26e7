"""A filter keeps the order of its rows. Rounding may add, drop or replace some, but moves none."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.pairing import Columns
from trtmatrix.worker.tensors import Tensors

_MOST_ALIGNED = 2000  # Aligning takes time with the square of this.
_MARGIN, _LEAST_SHARE = 4, 0.1


def is_reordered(columns: Columns, got: Tensors, evidence: Evidence, radius: float, unmatched: int) -> bool:
    """`unmatched` rows lack a partner within `radius`, whatever the order."""
    name = columns.names[0]
    if not (evidence.rounded and all(evidence.traits_of(each).in_order for each in columns.names)):
        return False
    unaligned, rows = _unaligned(columns, got, evidence.truth, radius)
    if unaligned <= unmatched:
        return False
    changed = [
        (_unaligned(columns, run.outputs, evidence.unrounded, columns.furthest)[0], run.scale)
        for run in evidence.rounded
    ]
    if not (unmatched or any(count for count, _ in changed) or evidence.level_of(name).quantized):
        return True
    # A token that is lost in one place and gained in another looks as if it had moved.
    usual = max([1, *(count for count, scale in changed if scale >= evidence.coarsest_counted(name))])
    return unaligned - unmatched > max(_MARGIN * usual, _LEAST_SHARE * rows)


def _unaligned(columns: Columns, got: Tensors, right: Tensors, radius: float) -> tuple[int, int]:
    """How many rows of both sides lack a partner if no two pairs may cross, and how many were looked at."""
    unaligned = rows = 0
    for ours, theirs in zip(*columns.tables(got, right), strict=True):
        shorter = min(len(ours), len(theirs))
        apart = (np.abs(ours[:shorter] - theirs[:shorter]) > radius).any(1)
        start = int(np.append(apart, True).argmax())
        ours, theirs = (side[start : start + _MOST_ALIGNED] for side in (ours, theirs))
        unaligned += len(ours) + len(theirs) - 2 * _most_in_order(ours, theirs, radius)
        rows += len(ours) + len(theirs)
    return unaligned, rows


def _most_in_order(ours: Array, theirs: Array, radius: float) -> int:
    """The length of the longest common subsequence."""
    from scipy.spatial.distance import cdist

    longest = np.zeros(len(theirs) + 1, int)
    for alike in cdist(ours, theirs, "chebyshev") <= radius:
        longest[1:] = np.maximum.accumulate(np.maximum(longest[1:], longest[:-1] + alike))
    return int(longest[-1])
