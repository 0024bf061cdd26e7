"""Indices and comparisons: near a tie or a threshold, another result is just as right."""

import math
from collections.abc import Callable

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import SCORES_PREFIX
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.levels import Level
from trtmatrix.worker.tensors import Tensors

_LOOKUPS: dict[str, Callable[[Array, Array], Array]] = {
    "Gather": lambda indices, table: table.take(indices, mode="wrap"),
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.floor_divide,
    "Mod": np.mod,
}


@np.errstate(invalid="ignore")
def points_at_equal_scores(name: str, got: Array, evidence: Evidence) -> bool:
    traits, truth = evidence.traits_of(name), evidence.truth[name]
    level, key = evidence.level_of(name), f"{SCORES_PREFIX}{traits.scores}"
    if key not in evidence.unrounded or got.shape != truth.shape:
        return False
    scores = evidence.unrounded[key]
    shape = list(scores.shape)
    shape[traits.axis] = -1
    picked, right = (side.reshape(shape).astype(np.int64) for side in (got, truth))
    if traits.lookup:
        picked, right = _indices_of(picked, name, evidence)
    if min(picked.min(), right.min()) < 0 or max(picked.max(), right.max()) >= scores.shape[traits.axis]:
        return False
    if (np.diff(np.sort(picked, traits.axis), axis=traits.axis) == 0).any():
        return False

    def gap(array: Array) -> Array:
        at_picked, at_right = (np.take_along_axis(array, side, traits.axis) for side in (picked, right))
        # Masked scores are tied too, though infinite.
        return np.asarray(
            np.subtract(
                at_picked, at_right, np.zeros(picked.shape), where=at_picked != at_right, dtype=np.float64
            )
        )

    # The noise of the gaps themselves: among probabilities, small scores have small noise.
    runs = evidence.comparable(key)
    moved = [np.abs(gap(run.outputs[key]) - gap(scores)) * level.weigh(run.scale) for run in runs]
    if level.quantized:  # A flipped step can hit any score, whichever ones it hit in the probes.
        usual = max((error.rms * level.weigh(scale) for error, scale in evidence.noise[key]), default=0)
        moved.append(np.full(picked.shape, math.sqrt(2) * usual))
    size = np.abs(np.take_along_axis(scores, right, traits.axis)) if is_float(scores) else 0
    return not _beyond_ties(gap(scores), moved, size, picked != right, level).any()


def _indices_of(ids: Array, name: str, evidence: Evidence) -> tuple[Array, Array]:
    """The indices that best account for these ids, or -1 where none does, and the reference's."""
    traits = evidence.traits_of(name)
    scores, right = (evidence.unrounded[f"{SCORES_PREFIX}{key}"] for key in (traits.scores, traits.indices))
    right, table = right.reshape(ids.shape), np.arange(scores.shape[traits.axis])
    for operator, operand in traits.lookup:
        table = _LOOKUPS[operator](table, evidence.unrounded[SCORES_PREFIX + operand].reshape(-1))
    picked = np.where(table[right] == ids, right, -1)
    scores, wanted, ids, found = (np.moveaxis(each, traits.axis, -1) for each in (scores, right, ids, picked))
    for at in map(tuple, np.argwhere(found < 0)):
        free = np.flatnonzero(table == ids[at])
        if not (free := free[~np.isin(free, found[at[:-1]])]).size:
            break
        row = scores[at[:-1]]
        found[at] = free[np.nan_to_num(np.abs(row[free] - row[wanted[at]])).argmin()]
    return picked, right


@np.errstate(invalid="ignore")
def sure_flips(name: str, got: Array, evidence: Evidence) -> Array | None:
    """Where a comparison came out wrong although its sides are far apart. None if they are not known."""
    keys, truth = [SCORES_PREFIX + side for side in evidence.traits_of(name).sides], evidence.truth[name]
    if not keys or not evidence.rounded or name in evidence.tolerances or got.shape != truth.shape:
        return None
    level, at = evidence.level_of(name), np.flatnonzero(got != truth)
    whole = np.broadcast_shapes(*(evidence.unrounded[key].shape for key in keys))
    if math.prod(whole) != truth.size or any(
        len(evidence.comparable(k)) < len(evidence.rounded) for k in keys
    ):
        return None

    def sides(outputs: Tensors) -> list[Array]:
        return [np.broadcast_to(outputs[key], whole).flat[at].astype(np.float64) for key in keys]

    left, right = sides(evidence.unrounded)
    moved = [
        np.abs(np.subtract(*sides(run.outputs)) - (left - right)) * level.weigh(run.scale)
        for run in evidence.rounded
    ]
    if level.quantized:  # Any element may move as far as the furthest did, with half the margin.
        peaks = (error.max_abs * level.weigh(scale) for key in keys for error, scale in evidence.noise[key])
        moved.append(np.full(at.size, max(peaks) / 2))
    sure = _beyond_ties(left - right, moved, np.abs(left), np.ones(at.size, bool), level)
    flips: Array = at[sure | (got.flat[at] != (truth.flat[at] == 0))]
    return flips


def _beyond_ties(gap: Array, moved: list[Array], size: Array | int, flipped: Array, level: Level) -> Array:
    noise = np.max(moved or [np.zeros_like(gap)], axis=0)
    # Among thousands of ties, the probes leave some almost still by chance.
    usual = np.quantile(noise[flipped], 0.9 if level.quantized else 0.5) if flipped.any() else 0
    allowed = np.maximum(level.margin * np.maximum(noise, usual), level.floor * size)
    return np.asarray(~(np.abs(gap) <= allowed))
