"""Recognises right values in the wrong order."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from trtmatrix.core.arrays import Array

_SAMPLED = 4096
_MOST_AXES = 5
# Whatever the limit, values that are further off than this are not called right.
_FURTHEST_RIGHT = 0.1
_KNOWN = {(0, 2, 3, 1): "NHWC instead of NCHW", (0, 3, 1, 2): "NCHW instead of NHWC"}


def misarrangement(got: Array, truth: Array, rel_l2: float) -> str:
    """A remark to append to a fault's text, or nothing."""
    if got.size != truth.size or not got.size or truth.ndim > _MOST_AXES:
        return ""
    picks = np.random.default_rng(0).integers(got.size, size=_SAMPLED)
    flat, rel_l2 = got.reshape(-1), min(rel_l2, _FURTHEST_RIGHT)

    def distance(arranged: Array, right: Array) -> float:
        ours, theirs = (side.flat[picks].astype(np.float64) for side in (arranged, right))
        return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)) if theirs.std() else np.inf

    reshaped = got.shape != truth.shape
    # Another order must also fit far better than the one that they came in.
    within = rel_l2 if reshaped else min(rel_l2, distance(flat, truth) / 2)
    for remark, arranged, right in _arrangements(flat, truth, reshaped):
        if distance(arranged, right) <= within:
            return f"; the values are right but {remark}"
    return ""


def _arrangements(flat: Array, truth: Array, reshaped: bool) -> Iterator[tuple[str, Array, Array]]:
    if reshaped:
        yield "reshaped", flat, truth
    for axes in permutations(range(truth.ndim)):
        moved = [axis for axis in axes if truth.shape[axis] > 1]
        if moved == sorted(moved):
            continue
        remark = f"in the wrong order: {_name(axes, truth.shape)}"
        yield remark, flat, truth.transpose(axes)
        # The other way round: memory that held `truth` in another layout was transposed once too often.
        yield remark, flat.reshape([truth.shape[axis] for axis in np.argsort(axes)]).transpose(axes), truth


def _name(axes: tuple[int, ...], shape: tuple[int, ...]) -> str:
    def order(candidate: tuple[int, ...]) -> list[int]:
        return [axis for axis in candidate if shape[axis] > 1]

    known = (
        name for other, name in _KNOWN.items() if len(other) == len(axes) and order(other) == order(axes)
    )
    return next(known, f"axes transposed as {axes}")
