"""In a quantized network, a flipped step may give the last place under a cap to the next best row."""

from dataclasses import replace

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.evidence import COARSEST_COUNTED
from trtmatrix.judge.pairing import Columns, Pairing
from trtmatrix.judge.surprises import Probe
from trtmatrix.worker.tensors import Tensors

# Fewer rows may be in order by chance.
_FEWEST_ROWS = 8
# Both rows' scores move.
_TIMES_PROBES = 2


def with_last_place_open(
    columns: Columns, got: Tensors, truth: Tensors, paired: Pairing, probes: list[Probe], radius: float
) -> Pairing:
    """Pairs the lost last row with a new one of nearly its score. The probes need not have found that one."""
    ours, theirs = paired.ours.copy(), paired.theirs.copy()
    capped = all(side.ours.shape == theirs.shape for side in (paired, *(probe.paired for probe in probes)))
    if not capped or theirs.shape[1] < _FEWEST_ROWS:
        return paired
    counted = [probe.outputs for probe in probes if probe.scale >= COARSEST_COUNTED]
    for sample in np.flatnonzero(theirs[:, -1] > radius).tolist():
        mine, right, *rounded = (_rows(columns, side, sample) for side in (got, truth, *counted))
        falling = (np.diff(right, axis=0) <= 0).all(0)
        reach = _TIMES_PROBES * np.abs(np.array([right, *rounded]) - right).max((0, 1))
        scores = falling & (right != right.round()).any(0)  # Labels may be in order too.
        near = (np.abs(mine - right[-1]) < reach)[:, scores].any(1)
        for row in np.flatnonzero(near & (ours[sample] > radius))[-1:]:
            ours[sample, row] = theirs[sample, -1] = 0
    return replace(paired, ours=ours, theirs=theirs)


def _rows(columns: Columns, outputs: Tensors, sample: int) -> Array:
    return np.hstack([columns.table(outputs[name])[sample] for name in columns.names])
