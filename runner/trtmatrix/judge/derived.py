"""An output that is made from another must follow from the cell's values of that one, however noisy."""

import numpy as np
from scipy.special import softmax

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_defined, is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP16, FP32, Level
from trtmatrix.judge.totals import lost_in_sum, share_axes
from trtmatrix.worker.tensors import Tensors

# A runtime may read the scores before it rounds them for the output, and approximate `exp`.
_TIMES_FLOOR = 2
# What a softmax itself rounds counts as much as scores of this size do.
_LEAST_SCORE = 4
# Kernels may flush or clamp below the normal range of their type. FP32's `exp` ends a little above that.
_SMALLEST_IN_FP16, _SMALLEST_IN_FP32 = 2.0**-14, 1e-30
_INT8_STEP, _INT8_VALUES = 1 / 127, 256
# The first few values tell most outputs from each other, such as the attention maps of all layers.
_FIRST_COMPARED, _MOST_COMPARED = 1 << 10, 1 << 17


def contradiction(name: str, got: Tensors, evidence: Evidence) -> Fault | None:
    exact, traits = evidence.unrounded, evidence.traits_of(name)
    judged = (key for key in evidence.truth if key in exact and key not in evidence.tolerances)
    usable = [key for key in judged if got[key].shape == exact[key].shape and got[key].size]
    if name not in usable:
        return None
    if traits.scores and traits.scores in usable and not traits.lookup:
        return _wrong_index(name, traits.scores, got, evidence)
    alike = [
        key for key in usable if key != name and is_float(got[key]) and got[key].shape == got[name].shape
    ]
    for axis in share_axes(name, evidence) if alike and is_float(got[name]) else ():
        for source in alike:
            if fault := _wrong_softmax(name, source, axis, got, evidence):
                return fault
    return None


@np.errstate(all="ignore")
def _wrong_index(name: str, source: str, got: Tensors, evidence: Evidence) -> Fault | None:
    axis, level = evidence.traits_of(name).axis, evidence.level_of(name).between_steps
    shape = list(got[source].shape)
    shape[axis] = -1
    picked, right = (np.moveaxis(side[name].reshape(shape), axis, -1) for side in (got, evidence.unrounded))
    if not (rows := (picked != right).any(-1)).any():
        return None
    scores, exact = (
        np.moveaxis(side[source], axis, -1)[rows].astype(np.float64) for side in (got, evidence.unrounded)
    )
    picked, right = (side[rows].astype(np.int64).clip(0, scores.shape[1] - 1) for side in (picked, right))
    # The reference's picks show whether the highest or the lowest are wanted.
    wanted = np.take_along_axis(exact, right, 1)
    highest, lowest = (np.array_equal(best(wanted, 1), best(exact, 1)) for best in (np.max, np.min))
    if highest == lowest:
        return None
    scores *= 1 if highest else -1
    last = np.partition(scores, -right.shape[1], 1)[:, [-right.shape[1]]]
    allowed = _TIMES_FLOOR * level.floor * np.abs(last) + max(_smallest(level), level.sigmoid)
    if evidence.self_calibrated(name):  # It may pick among quantized scores.
        allowed += 2 * _INT8_STEP * _largest(scores)
    count = int((last - np.take_along_axis(scores, picked, 1) > allowed).sum())
    text = f"points past the best of the cell's '{source}' in {count} of {got[name].size} places"
    return Fault("inaccurate", text) if count else None


@np.errstate(all="ignore")
def _wrong_softmax(name: str, source: str, axis: int, got: Tensors, evidence: Evidence) -> Fault | None:
    """Compared as logarithms, in which the smallest probability is as exact as the largest."""
    level, count = evidence.level_of(name), got[name].shape[axis]

    def first_rows(array: Array, most: int = _MOST_COMPARED) -> Array:
        values = np.moveaxis(array, axis, -1).flat[: max(most // count, 1) * count]
        return values.reshape(-1, count).astype(np.float64)

    def times_allowed(
        outputs: Tensors, arithmetic: Level, smallest: float, most: int = _MOST_COMPARED
    ) -> Array:
        shares, scores = first_rows(outputs[name], most), first_rows(outputs[source], most)
        # A share that is too small for FP16 was computed neither in that nor in INT8.
        least = np.where((shares > 0) & (shares < FP16.smallest / count), _SMALLEST_IN_FP32, smallest)
        due = softmax(scores, 1)
        apart = np.abs(np.log((np.abs(shares) + least) / (due + least))) * (np.abs(shares - due) > least)
        allowed = _TIMES_FLOOR * arithmetic.floor * (_largest(scores) + _LEAST_SCORE)
        return np.asarray(np.nan_to_num(apart / (allowed + lost_in_sum(count, arithmetic))))

    for most in (_FIRST_COMPARED, _MOST_COMPARED):
        if times_allowed(evidence.unrounded, FP32, _SMALLEST_IN_FP32, most).max() > 1:
            return None
    if evidence.self_calibrated(name) and np.unique(first_rows(got[source])).size <= _INT8_VALUES:
        return None  # It may have read the scores before it quantized them for the output.
    held_to = level.between_steps, 1 if evidence.self_calibrated(name) else _smallest(level.between_steps)
    times = times_allowed(got, *held_to)
    # A graph may reach the same values in a way that rounding moves further.
    runs = (run for run in evidence.comparable(name) if run.outputs[source].shape == got[source].shape)
    moves = (level.margin * level.weigh(r.scale) * times_allowed(r.outputs, *held_to).max() for r in runs)
    if not (times.max() > 1 and all(times.max() > move for move in moves)):
        return None
    share, due = (
        s.flat[times.argmax()] for s in (first_rows(got[name]), softmax(first_rows(got[source]), 1))
    )
    return Fault("inaccurate", f"has {share:.6g} where the softmax of the cell's '{source}' is {due:.6g}")


def _smallest(arithmetic: Level) -> float:
    return _SMALLEST_IN_FP16 if arithmetic.smallest > FP32.smallest else _SMALLEST_IN_FP32


def _largest(rows: Array) -> Array:
    return np.asarray(np.abs(np.where(is_defined(rows), rows, 0)).max(1, keepdims=True))
