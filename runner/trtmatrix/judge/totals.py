"""Probabilities add up to 1, however far rounding has moved each of them."""

from collections.abc import Iterator

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP32, Level

# In FP16 and BF16 that is 16 roundings, for the sum and the division.
_TIMES_FLOOR = 4
_FP32_ROUNDING = 2.0**-24


def wrong_total(name: str, got: Array, evidence: Evidence) -> Fault | None:
    exact, level = evidence.unrounded.get(name), evidence.level_of(name)
    # A runtime that quantizes by itself may quantize the probabilities.
    if exact is None or exact.shape != got.shape or evidence.self_calibrated(name):
        return None
    for axis in share_axes(name, evidence):
        limit = max(_TIMES_FLOOR * level.between_steps.floor, lost_in_sum(exact.shape[axis], level))
        excess = _excess(got, axis)
        worst = float(excess.flat[np.abs(excess).argmax()])
        moves = (
            level.margin * np.abs(_excess(run.outputs[name], axis)).max() * level.weigh(run.scale)
            for run in evidence.comparable(name)
        )
        if abs(worst) > limit and all(abs(worst) > move for move in moves):
            return Fault("inaccurate", f"adds up to {1 + worst:.6g} instead of 1 along axis {axis}")
    return None


def share_axes(name: str, evidence: Evidence) -> Iterator[int]:
    """Those along which the reference's values add up to 1."""
    exact, level = evidence.unrounded[name], evidence.level_of(name)
    for axis, count in enumerate(exact.shape):
        if count > 1 and _are_shares(exact, axis, max(lost_in_sum(count, level), FP32.floor)):
            yield axis


def lost_in_sum(count: int, level: Level) -> float:
    """Each value may be lost to a plain running sum, or be too small for the type."""
    return count * max(_FP32_ROUNDING, level.between_steps.smallest)


def _are_shares(array: Array, axis: int, within: float) -> bool:
    first = np.moveaxis(array, axis, -1)[(0,) * (array.ndim - 1)]  # It spares reading most other outputs.
    return all(
        part.min() >= 0 and np.abs(_excess(part, along)).max() <= within
        for part, along in ((first, 0), (array, axis))
    )


def _excess(array: Array, axis: int) -> Array:
    return np.asarray(array.sum(axis, np.float64) - 1)
