"""Values that are the baseline's times one factor. Both then round alike, so that noise excuses nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import Difference, is_defined, sampled
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP32, Level
from trtmatrix.judge.patterns import sample_of

# Values share a factor when the changes of most lie this near to it, as a share of the change.
_SCATTER, _MOST = 0.1, 0.75
# Equal values, such as padding, all take the same step.
_FEWEST_VALUES, _FEWEST_DISTINCT = 16, 8
_TIMES_PROBES, _TIMES_FLOOR = 3, 4
# Behind a step, the probes may leave these very values still, or give no values to set against them.
_LEAST_BEHIND_STEP = 0.05
# As a cosine, so that a probe that only scales the output counts.
_LIKENESS = 0.7
_FEWEST_IN_ROW, _NEARLY_WHOLE = 4, 0.99


@dataclass(frozen=True)
class Scaled:
    at: Array
    """Flat indices, of a sample if there are very many."""
    gain: float
    """The factor less 1."""
    confined: bool
    """Most other values have the baseline's very bits."""


def may_be_scaled(apart: Difference, level: Level) -> bool:
    """From the sums alone, so that most healthy outputs are not read again."""
    if apart.changed < _FEWEST_VALUES or apart.relative_sum < _TIMES_FLOOR * level.floor * apart.changed:
        return False
    if 2 * apart.changed <= apart.elements:
        return True
    along = apart.error_dot_truth**2 / (apart.squared_truth or 1)
    return apart.rel_l2 > _LEAST_BEHIND_STEP and along > (1 - _SCATTER**2) * apart.squared_error


@np.errstate(all="ignore")
def scaled_values(got: Array, before: Array, level: Level) -> Scaled | None:
    at, (ours, theirs) = sampled(got, before)
    defined = is_defined(theirs) & np.isfinite(ours)
    # Kernels flush or clamp the smallest values, all in one way.
    least = level.sigmoid * np.abs(theirs[defined]).max(initial=1)
    changed = defined & (np.abs(ours - theirs) > least) & (ours * theirs != 0)
    if not _are_varied(theirs[changed]):
        return None
    gains = ours[changed] / theirs[changed] - 1
    gain = float(np.median(gains))
    if np.quantile(np.abs(gains - gain), _MOST) > _SCATTER * abs(gain):
        return None
    same = theirs[ours == theirs]
    confined = 2 * same.size >= at.size and _are_varied(same)
    if confined and level.floor > FP32.floor and _in_partial_rows(before, at[changed]):
        return None  # One step in a score that is left out scales the row, and the probes may all miss it.
    return Scaled(at[changed], gain, confined)


@np.errstate(all="ignore")
def wrong_factor(name: str, got: Array, scaled: Scaled, evidence: Evidence) -> Fault | None:
    truth, traits, gain = evidence.truth[name], evidence.traits_of(name), scaled.gain
    moves = [] if traits.selected else list(_moves(name, got, scaled.at, evidence))
    if not evidence.rounded or (not scaled.confined and (moves or traits.selected)):
        return None  # The other rules know how far a whole output may move.
    level = evidence.level_of(name)
    if scaled.confined and traits.gated and level.floor > FP32.floor:
        return None  # The probes may all miss the gate's step.
    stepped = traits.stepwise or level.quantized or not moves
    limit = max(_TIMES_PROBES * max(moves, default=0), _TIMES_FLOOR * level.floor)
    right = truth.flat[scaled.at] if truth.shape == got.shape else sampled(truth)[1][0]
    excess = np.log(_size(got.flat[scaled.at])) - np.log(_size(right))
    worse = abs(excess) > abs(excess - np.log(abs(1 + gain)))  # Else it mends the baseline.
    if not (worse and abs(gain) > max(limit, _LEAST_BEHIND_STEP * stepped)):
        return None
    where = " in some values, and exactly the baseline's in most" if scaled.confined else ""
    text = f"is {1 + gain:.5g} times the baseline's{where}, which rounding does not do"
    return Fault("inaccurate", text, int(scaled.at[0]))


def _moves(name: str, got: Array, at: Array, evidence: Evidence) -> Iterator[float]:
    """How far each probe moves those values, for their size, unless it leaves the output no likeness."""
    if not (sample := sample_of(name, got, evidence)):
        return
    if (among := np.isin(sample.at, at) & (sample.truth != 0)).any():
        for moves, (whole, _) in zip(sample.moves, evidence.noise[name], strict=True):
            if (whole.cosine or 0) > _LIKENESS:
                yield float(np.median(np.abs(moves[among] / sample.truth[among])))


def _in_partial_rows(array: Array, at: Array) -> bool:
    """Whether they fill rows of probabilities that leave some out, such as the background's."""
    rows = array.reshape(-1, array.shape[-1])[np.unique(at // array.shape[-1])]
    several = at.size >= _FEWEST_IN_ROW * len(rows)
    return bool(several and rows.min() >= 0 and rows.sum(1, np.float64).max() < _NEARLY_WHOLE)


def _are_varied(values: Array) -> bool:
    return values.size >= _FEWEST_VALUES and np.unique(values).size >= _FEWEST_DISTINCT


def _size(values: Array) -> float:
    squares = np.square(values[is_defined(values)], dtype=np.float64)
    return float(np.sqrt(squares.sum() / squares.size))
