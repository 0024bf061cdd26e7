"""Outputs whose rows are picked by value: rounding may reorder, add or drop some."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.traits import SCORES_PREFIX
from trtmatrix.judge.difference import difference, is_defined, is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.sets import SetMatch, match_set
from trtmatrix.worker.tensors import Tensors

# Rows in another order are computed alike to within this share of the largest value.
_SAME = 1e-4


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
        axis = len(leading) - 1
        beside, places = (
            _sorted_beside(columns[0], axis, got, evidence),
            _ranks(columns[0], leading, evidence),
        )
        if match := match_set(got, evidence, columns, [] if index else counts, axis, beside, places):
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


def _ranks(name: str, leading: tuple[int, ...], evidence: Evidence) -> Array | None:
    """For rows that TopK sorted: the score that belongs to each place."""
    scores = evidence.unrounded.get(f"{SCORES_PREFIX}{evidence.traits_of(name).ranks}")
    if scores is None or scores.squeeze().shape != tuple(size for size in leading if size != 1):
        return None
    return np.where(is_defined(scores), scores, 0).reshape(leading)


def _sorted_beside(name: str, axis: int, got: Tensors, evidence: Evidence) -> list[str]:
    """TopK's values are judged in place, and each must also still stand beside its own row."""
    if evidence.level_of(name).quantized:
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
