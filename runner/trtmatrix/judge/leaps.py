"""Among integers that rounding moves by one or two, a few may leap, as a pixel does that wraps around."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import chunks, sampled
from trtmatrix.judge.evidence import COARSEST_COUNTED, Evidence

_LEAP = 16
"""In usual moves."""


def leaps_too_often(name: str, got: Array, evidence: Evidence) -> bool:
    """The many small moves of the probes excuse no leaps. Only their own leaps do."""
    runs = [run.outputs[name] for run in evidence.comparable(name) if run.scale >= COARSEST_COUNTED]
    if not runs:
        return False
    usual = evidence.unrounded[name]
    moves = np.concatenate([_apart(*sampled(run, usual)[1]) for run in runs])
    leap = _LEAP * np.median(moves[moves > 0]) if moves.any() else np.inf

    def leaps(array: Array, start: Array) -> int:
        return sum(int((_apart(*pieces) > leap).sum()) for _, pieces in chunks(array, start))

    return leaps(got, evidence.truth[name]) > 2 * max(1, *(leaps(run, usual) for run in runs))


def _apart(array: Array, other: Array) -> Array:
    return np.asarray(np.abs(array.astype(np.float64) - other))
