"""Indices and comparisons: near a tie or a threshold, another result is just as right."""

import math

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import SCORES_PREFIX
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.worker.tensors import Tensors


@np.errstate(invalid="ignore")
def points_at_equal_scores(name: str, got: Array, evidence: Evidence) -> bool:
    traits, truth = evidence.traits_of(name), evidence.truth[name]
    key = f"{SCORES_PREFIX}{traits.scores}"
    if key not in evidence.unrounded or got.shape != truth.shape:
        return False
    scores = evidence.unrounded[key]
    shape = list(scores.shape)
    shape[traits.axis] = -1
    picked, right = (side.reshape(shape).astype(np.int64) for side in (got, truth))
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
    moved = [np.abs(gap(run.outputs[key]) - gap(scores)) * run.scale for run in evidence.comparable(key)]
    if evidence.level.quantized:  # A flipped step can hit any score, whichever ones it hit in the probes.
        usual = max((error.rms * scale for error, scale in evidence.noise[key]), default=0)
        moved.append(np.full(picked.shape, math.sqrt(2) * usual))
    size = np.abs(np.take_along_axis(scores, right, traits.axis)) if is_float(scores) else 0
    return not _beyond_ties(gap(scores), moved, size, picked != right, evidence).any()


@np.errstate(invalid="ignore")
def sure_flips(name: str, got: Array, evidence: Evidence) -> Array | None:
    """Where a comparison came out wrong although its sides are far apart. None if they are not known."""
    keys, truth = [SCORES_PREFIX + side for side in evidence.traits_of(name).sides], evidence.truth[name]
    if not keys or not evidence.rounded or name in evidence.tolerances or got.shape != truth.shape:
        return None
    if evidence.level.quantized:  # One look at quantizing says too little about any single element.
        return None
    at = np.flatnonzero(got != truth)
    whole = np.broadcast_shapes(*(evidence.unrounded[key].shape for key in keys))
    if math.prod(whole) != truth.size or any(
        len(evidence.comparable(k)) < len(evidence.rounded) for k in keys
    ):
        return None

    def sides(outputs: Tensors) -> list[Array]:
        return [np.broadcast_to(outputs[key], whole).flat[at].astype(np.float64) for key in keys]

    left, right = sides(evidence.unrounded)
    moved = [
        np.abs(np.subtract(*sides(run.outputs)) - (left - right)) * run.scale for run in evidence.rounded
    ]
    sure = _beyond_ties(left - right, moved, np.abs(left), np.ones(at.size, bool), evidence)
    flips: Array = at[sure | (got.flat[at] != (truth.flat[at] == 0))]
    return flips


def _beyond_ties(
    gap: Array, moved: list[Array], size: Array | int, flipped: Array, evidence: Evidence
) -> Array:
    noise = np.max(moved or [np.zeros_like(gap)], axis=0)
    # Among thousands of ties, the probes leave some almost still by chance.
    usual = np.quantile(noise[flipped], 0.9 if evidence.level.quantized else 0.5) if flipped.any() else 0
    allowed = np.maximum(evidence.level.margin * np.maximum(noise, usual), evidence.level.floor * size)
    return np.asarray(~(np.abs(gap) <= allowed))
