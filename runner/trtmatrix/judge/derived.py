"""An output that is made from another must follow from the cell's values of that one, however noisy."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import is_defined, is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP16, FP32
from trtmatrix.judge.totals import lost_in_sum, share_axes

# A runtime may read the scores before it rounds them for the output, and approximate `exp`.
_TIMES_FLOOR = 2
# Kernels cut `exp` off a little above the end of FP32's range.
_SMALLEST_SHARE = 1e-30
_MOST_COMPARED = 1 << 17


def contradiction(name: str, got: dict[str, Array], evidence: Evidence) -> Fault | None:
    """For outputs that are each within their limits."""
    exact, traits = evidence.unrounded, evidence.traits_of(name)
    usable = [
        other
        for other in evidence.truth
        if other in exact and other in got and other not in evidence.tolerances
        if got[other].shape == exact[other].shape and got[other].size
    ]
    if name not in usable:
        return None
    if traits.scores in usable and not traits.lookup:
        return _wrong_index(name, traits.scores, got, evidence)
    sources = [o for o in usable if o != name and is_float(got[o]) and got[o].shape == got[name].shape]
    for axis in share_axes(name, evidence) if sources and is_float(got[name]) else ():
        for source in sources:
            if fault := _wrong_softmax(name, source, axis, got, evidence):
                return fault
    return None


@np.errstate(all="ignore")
def _wrong_index(name: str, source: str, got: dict[str, Array], evidence: Evidence) -> Fault | None:
    axis, truth = evidence.traits_of(name).axis, evidence.unrounded[name]
    if np.array_equal(got[name], truth):
        return None
    shape = list(got[source].shape)
    shape[axis] = -1

    def at(scores: Array, indices: Array) -> Array:
        places = indices.reshape(shape).astype(np.int64).clip(0, scores.shape[axis] - 1)
        return np.take_along_axis(scores, places, axis).astype(np.float64)

    scores, right = got[source], at(evidence.unrounded[source], truth)
    # The reference's picks show whether the highest or the lowest are wanted.
    highest = np.array_equal(right.max(axis), evidence.unrounded[source].max(axis))
    lowest = np.array_equal(right.min(axis), evidence.unrounded[source].min(axis))
    if highest == lowest:
        return None
    picked, count = at(scores, got[name]), right.shape[axis]
    ranked = np.sort(scores, axis).take([-count if highest else count - 1], axis)
    allowed = _slack(name, evidence) * np.abs(ranked) + _least(source, evidence)
    if evidence.self_calibrated(name):  # It may pick among quantized scores.
        allowed = allowed + _largest(scores, axis) / 64
    wrong = np.flatnonzero((ranked - picked if highest else picked - ranked) > allowed)
    text = f"does not point at the best of the cell's '{source}' in {wrong.size} of {truth.size} places"
    return Fault("inaccurate", text, int(wrong[0])) if wrong.size else None


@np.errstate(all="ignore")
def _wrong_softmax(
    name: str, source: str, axis: int, got: dict[str, Array], evidence: Evidence
) -> Fault | None:
    """Compared as logarithms, in which the smallest probability is as exact as the largest."""
    count = got[name].shape[axis]

    def sides(outputs: dict[str, Array]) -> tuple[Array, Array, Array]:
        """The first rows, with the softmax of their scores, and the largest score of each."""
        tables = (np.moveaxis(outputs[key], axis, -1) for key in (name, source))
        shares, scores = (
            table.flat[: max(_MOST_COMPARED // count, 1) * count].reshape(-1, count).astype(np.float64)
            for table in tables
        )
        powers = np.exp(scores - scores.max(1, keepdims=True))
        return shares, powers / powers.sum(1, keepdims=True), _largest(scores, 1)

    shares, due, _ = sides(evidence.unrounded)
    if not np.allclose(shares, due, 1e-3, _SMALLEST_SHARE):
        return None
    shares, due, largest = sides(got)
    # A share that is too small for FP16 was not computed in it, nor in INT8.
    wide = (shares > 0) & (shares < FP16.smallest / count)
    least = np.where(wide, _SMALLEST_SHARE, 1 if evidence.self_calibrated(name) else _least(name, evidence))
    apart = np.abs(np.log((np.abs(shares) + least) / (due + least)))
    allowed = _slack(name, evidence) * (largest + 4) + lost_in_sum(count, evidence.level_of(name))
    if not (wrong := (apart > allowed) & (np.abs(shares - due) > least)).any():
        return None
    worst = np.where(wrong, apart / allowed, 0).argmax()
    text = (
        f"is not the softmax of the cell's '{source}' in {wrong.sum()} of {wrong.size} values: "
        f"it has {shares.flat[worst]:.3g} where that gives {due.flat[worst]:.3g}"
    )
    return Fault("inaccurate", text)


def _slack(name: str, evidence: Evidence) -> float:
    level = evidence.level_of(name)
    return _TIMES_FLOOR * (level.arithmetic or level).floor


def _least(name: str, evidence: Evidence) -> float:
    level = evidence.level_of(name)
    level = level.arithmetic or level
    return level.sigmoid if level.smallest > FP32.smallest else FP32.sigmoid


def _largest(scores: Array, axis: int) -> Array:
    return np.asarray(np.abs(np.where(is_defined(scores), scores, 0)).max(axis, keepdims=True))
