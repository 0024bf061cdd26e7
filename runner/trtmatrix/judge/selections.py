"""Outputs whose rows are picked by value: rounding may reorder, add or drop some."""

import math
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import difference, is_float
from trtmatrix.judge.evidence import COARSEST_COUNTED, Evidence
from trtmatrix.judge.levels import FP32
from trtmatrix.worker.tensors import Tensors

# Rows further apart than this share of their columns' range are different rows, whatever the noise.
_FURTHEST_MATCH, _FURTHEST_COARSE_MATCH = 0.05, 0.15
# Without probes, reduced precision is taken to push this share of the rows across a threshold.
_ASSUMED_UNSETTLED = 0.05
# Pairing takes time and memory with the square of this. More rows are each held against the nearest.
_MOST_PAIRED = 4000
# Rows in another order are computed alike to within this share of the largest value.
_SAME = 1e-4


@dataclass(frozen=True)
class SetMatch:
    """The outputs whose rows were picked by value, matched as one set of rows."""

    names: list[str]
    rows: int
    """Of both sides together, like the next two."""
    unmatched: int
    allowed: int
    counts_fit: bool
    """Outputs that have no such rows count them, and may differ as much as the rows do."""

    @property
    def passed(self) -> bool:
        return self.unmatched <= self.allowed and self.counts_fit


def match_rows(got: Tensors, evidence: Evidence) -> dict[str, SetMatch]:
    """By output. As many rows may lack a partner as rounding is seen to unsettle."""
    truth = evidence.truth
    picked = (name for name in truth if evidence.traits_of(name).selected and name not in evidence.tolerances)
    names = [name for name in picked if not evidence.traits_of(name).scores]
    if not all(name in got for name in names):
        return {}
    names.sort(key=lambda name: (truth[name].ndim, truth[name].size), reverse=True)
    shown = {name: axis for name in names if (axis := _picked_axis(name, evidence)) is not None}
    # The sets, by the shape up to their rows. The widest output comes first.
    sets: dict[tuple[int, ...], list[str]] = {}
    for name, axis in shown.items():
        sets.setdefault(truth[name].shape[: axis + 1], []).append(name)
    counts = []
    for name in (name for name in names if name not in shown):
        shape = truth[name].shape
        # Rows may move within a sample, never from one sample to another.
        axis = int(all(side[n].shape[:1] == (evidence.batch_size,) for n in names for side in (got, truth)))
        if fitting := [leading for leading in sets if shape[: len(leading)] == leading]:
            sets[fitting[0]].append(name)
        elif evidence.traits_of(name).ranked and _ignores_order(name, evidence):
            continue  # What merges its picks, as a mixture of experts does, has every value in its place.
        elif sets and not is_float(truth[name]):
            counts.append(name)
        elif len(shape) > axis:
            sets[shape[: axis + 1]] = [name]
    found: dict[str, SetMatch] = {}
    for index, (leading, columns) in enumerate(sets.items()):
        if match := _match(got, evidence, columns, [] if index else counts, len(leading) - 1):
            found |= dict.fromkeys(match.names, match)
    return found


def _picked_axis(name: str, evidence: Evidence) -> int | None:
    """The one axis along which rounding changes the size, or another order of the picks moves values."""
    usual, rolled = evidence.unrounded.get(name), evidence.rolled.get(name)
    if usual is None or rolled is None or not usual.ndim == rolled.ndim == evidence.truth[name].ndim:
        return None
    shapes = (run.outputs[name].shape for run in evidence.rounded if run.outputs[name].ndim == usual.ndim)
    axes = {axis for shape in shapes for axis in np.flatnonzero(np.not_equal(shape, usual.shape)).tolist()}
    if not axes and rolled.shape == usual.shape and not _ignores_order(name, evidence):
        axes = {axis for axis in range(usual.ndim) if _alike(np.sort(rolled, axis), np.sort(usual, axis))}
    return axes.pop() if len(axes) == 1 else None


def _ignores_order(name: str, evidence: Evidence) -> bool:
    return name in evidence.rolled and _alike(evidence.rolled[name], evidence.unrounded[name])


def _alike(got: Array, other: Array) -> bool:
    if got.shape != other.shape:
        return False
    error = difference(got, other)
    return not (error.mismatches or error.non_finite or error.peak > _SAME)


def _match(
    got: Tensors, evidence: Evidence, columns: list[str], counts: list[str], axis: int
) -> SetMatch | None:
    truth, level = evidence.truth, evidence.level
    names, columns = columns + counts, columns + _sorted_beside(columns[0], axis, got, evidence)
    furthest = _FURTHEST_COARSE_MATCH if level.quantized or level.bits.plain < 11 else _FURTHEST_MATCH
    try:
        noise = [
            _distances(run.outputs, evidence.unrounded, columns, axis, furthest) for run in evidence.rounded
        ]
        distances = _distances(got, truth, columns, axis, furthest)
    except (ValueError, IndexError):  # The shapes do not fit together.
        return None
    if noise:
        near = (
            moved[moved < furthest].max(initial=0) * run.scale
            for moved, run in zip(noise, evidence.rounded, strict=True)
        )
        radius = min(max(level.margin * max(near), level.floor), furthest)
        unsettled, lost = 0, int((distances >= furthest).sum())
        for moved, run in zip(noise, evidence.rounded, strict=True):
            if run.scale >= COARSEST_COUNTED:
                unsettled = max(unsettled, int((moved > radius).sum()))
            elif lost and not unsettled:
                # It excuses only the very rows that it changes too.
                rest = int((_distances(got, run.outputs, columns, axis, furthest) >= furthest).sum())
                unsettled = int(lost + rest <= (moved >= furthest).sum())
        # Half of the rows must match, but a lone row may come, go or be replaced.
        allowed = min(2 * unsettled, max(distances.size // 2, 2))
    else:
        radius = min(level.assumed, furthest)
        allowed = 0 if level is FP32 else math.floor(_ASSUMED_UNSETTLED * distances.size)
    unmatched = int((distances > radius).sum())
    fit = all(got[n].shape == truth[n].shape and np.allclose(got[n], truth[n], 0, unmatched) for n in counts)
    return SetMatch(names, distances.size, unmatched, allowed, fit)


def _sorted_beside(name: str, axis: int, got: Tensors, evidence: Evidence) -> list[str]:
    """TopK's values are judged in place, and each must also still stand beside its own row."""
    if evidence.level.quantized:
        return []  # There they can move further than rows are matched.
    return [
        other
        for other, truth in evidence.truth.items()
        if other in got
        and other not in evidence.tolerances
        and not evidence.traits_of(other).selected
        and truth.shape[: axis + 1] == evidence.truth[name].shape[: axis + 1]
        and _picked_axis(other, evidence) == axis
    ]


def _distances(got: Tensors, right: Tensors, columns: list[str], axis: int, furthest: float) -> Array:
    """For the rows of both sides, how far away the partner is. A row without one is infinitely far."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial import KDTree
    from scipy.spatial.distance import cdist

    tables = [[_table(side[name], axis) for name in columns] for side in (got, right)]
    scales = [
        _ranges(table) if is_float(right[name]) else 1 for name, table in zip(columns, tables[1], strict=True)
    ]
    ours, theirs = (np.concatenate([t / s for t, s in zip(side, scales, strict=True)], -1) for side in tables)
    distances = [np.full(len(ours) * abs(ours.shape[1] - theirs.shape[1]), np.inf)]
    for sample in zip(ours, theirs, strict=True):
        if max(map(len, sample)) > _MOST_PAIRED:
            for rows, others in (sample, sample[::-1]):
                nearest, _ = KDTree(others).query(rows, p=np.inf, distance_upper_bound=furthest)
                distances.append(np.asarray(nearest))
        else:
            cost = cdist(*sample, "chebyshev")
            distances += [cost[linear_sum_assignment(np.minimum(cost, furthest))]] * 2
    return np.concatenate(distances)


def _ranges(table: Array) -> Array:
    """A few columns are different things, such as a box and its score. Many are one thing, such as a mask."""
    ranges: Array = np.abs(table).max(axis=(0, 1) if table.shape[2] <= 16 else None, initial=1e-30)
    return ranges


def _table(array: Array, axis: int) -> Array:
    """As samples x rows x columns."""
    samples, columns = (math.prod(part) for part in (array.shape[:axis], array.shape[axis + 1 :]))
    return array.reshape(samples, array.shape[axis], columns).astype(np.float64)
