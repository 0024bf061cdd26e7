"""Judges one set of picked rows: which may come and go, and how far the others may move."""

import math
from dataclasses import dataclass, field

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.best_score import moved_best_score
from trtmatrix.judge.difference import is_float
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.last_place import with_last_place_open
from trtmatrix.judge.levels import FP32, Level
from trtmatrix.judge.order import is_reordered
from trtmatrix.judge.pairing import Columns, Pairing
from trtmatrix.judge.surprises import Probe, breaks_count, far_out, strays, unforeseen
from trtmatrix.worker.tensors import Tensors

# Rows further apart than this share of their columns' range are different rows, whatever the noise.
_FURTHEST_MATCH, _FURTHEST_COARSE_MATCH = 0.05, 0.15
# Without probes, reduced precision is taken to push this share of the rows across a threshold.
_ASSUMED_UNSETTLED = 0.05
_PLACES = "trtmatrix/places"


@dataclass(frozen=True)
class SetMatch:
    """The outputs whose rows were picked by value, matched as one set of rows."""

    names: list[str]
    rows: int
    """Of both sides together, like the next three."""
    unmatched: int
    allowed: int
    unsettled: int = 0
    """The most that a probe leaves without a partner."""
    unexplained: int = 0
    """Lost although every probe keeps them, or found although none finds them, if that is unusual."""
    counts_fit: bool = True
    """Outputs that have no such rows count them, and may differ as much as the rows do."""
    shifted: dict[str, str] = field(default_factory=dict)
    """Outputs whose values are off, in words that complete "Output X ..."."""
    wrong_count: bool = False
    strayed: int = 0
    """Paired rows that are far further off than the probes move those very rows."""
    reordered: bool = False

    @property
    def passed(self) -> bool:
        return self.unmatched <= self.allowed and self._is_plausible

    @property
    def excused(self) -> bool:
        """Too few rows match to call it right, but as few do in the probes."""
        return self.allowed < self.unmatched <= 2 * self.unsettled and self._is_plausible and not self.shifted

    @property
    def _is_plausible(self) -> bool:
        return self.counts_fit and not (self.unexplained or self.wrong_count or self.strayed)


def match_set(
    got: Tensors,
    evidence: Evidence,
    names: list[str],
    counts: list[str],
    axis: int,
    beside: list[str],
    places: Array | None,
) -> SetMatch | None:
    """Each row must stay with the values `beside` it, and at a place whose score is near its own."""
    level = evidence.level_of(names[0])
    furthest = _FURTHEST_COARSE_MATCH if level.quantized or level.bits.plain < 11 else _FURTHEST_MATCH
    extra = {} if places is None else {_PLACES: places}
    columns, truth = Columns([*names, *beside, *extra], axis, furthest), evidence.truth | extra
    got, runs = got | extra, [run.outputs | extra for run in evidence.rounded]
    try:
        noise = [columns.pair(run, evidence.unrounded | extra) for run in runs]
        paired = columns.pair(got, truth)
    except ValueError, IndexError:  # The shapes do not fit together.
        return None
    distances, scales = paired.distances, [run.scale for run in evidence.rounded]
    unsettled, unexplained, shifted, wrong_count, strayed = 0, 0, {}, False, 0
    if noise:
        moves = [each.distances for each in noise]
        near = (m[m < furthest].max(initial=0) * level.weigh(s) for m, s in zip(moves, scales, strict=True))
        radius = min(max(level.margin * max(near), level.floor), furthest)
        probes = list(map(Probe, runs, noise, scales, strict=True))
        if level.quantized:
            paired = with_last_place_open(columns, got, truth, paired, probes, radius)
            distances = paired.distances
        lost = int((distances >= furthest).sum())
        calibrated = evidence.self_calibrated(names[0])
        for run, moved, scale in zip(runs, moves, scales, strict=True):
            if scale >= evidence.coarsest_counted(names[0]):
                unsettled = max(unsettled, int((moved > radius).sum()))
            elif lost and not unsettled:
                # It excuses only the very rows that it changes too.
                rest = int((columns.pair(got, run).distances >= furthest).sum())
                unsettled = int(lost + rest <= (moved >= furthest).sum())
        # Half of the rows must match, but a lone row may come, go or be replaced.
        allowed = min(2 * unsettled, max(distances.size // 2, 2))
        # One look at quantizing says too little about any single row.
        foreseen = not calibrated and _in_one_order(names, evidence)
        if foreseen and not level.quantized:  # A flipped step can hit any row.
            strayed = strays(paired, probes, radius, level)
        if (distances > radius).any():
            wrong_count = breaks_count(paired, probes, furthest)
            unexplained = far_out(columns, got, paired.ours > radius, [truth, *runs])
            if foreseen and 2 * unsettled <= distances.size:
                unexplained = unexplained or unforeseen(columns, got, paired, probes, radius)
        for name, size in zip(columns.owners(truth), _shifts(paired, noise, scales, level), strict=True):
            if size and name in names and is_float(truth[name]):
                shifted[name] = f"is off by {size:.2g} of its range in most of its rows"
        for name in (name for name in names if moved_best_score(name, got[name], columns, evidence)):
            shifted.setdefault(name, "has a best score that is further off than rounding moves it")
    else:
        radius = min(level.assumed, furthest)
        allowed = 0 if level is FP32 else math.floor(_ASSUMED_UNSETTLED * distances.size)
    unmatched = int((distances > radius).sum())
    fit = all(got[n].shape == truth[n].shape and np.allclose(got[n], truth[n], 0, unmatched) for n in counts)
    return SetMatch(
        names + counts,
        distances.size,
        unmatched,
        allowed,
        unsettled,
        unexplained,
        fit,
        shifted,
        wrong_count,
        strayed,
        is_reordered(columns, got, evidence, radius, unmatched),
    )


def _in_one_order(names: list[str], evidence: Evidence) -> bool:
    """Whether the truth has the rows that the probes started from. Expected outputs may not."""
    pairs = ((evidence.truth[name], evidence.unrounded[name]) for name in names)
    return all(truth.shape == usual.shape and np.allclose(truth, usual, 1e-3) for truth, usual in pairs)


def _shifts(paired: Pairing, noise: list[Pairing], scales: list[float], level: Level) -> Array:
    """Each column's usual error where that is beyond the probes', else 0. It ignores odd pairs."""
    count, width = paired.errors.shape
    moved = [
        np.median(each.errors, axis=0) * level.weigh(scale)
        for each, scale in zip(noise, scales, strict=True)
        if len(each.errors)
    ]
    # Of very many columns, one is off by chance.
    if not count or not moved or width > 32:
        return np.zeros(width)
    usual = np.median(paired.errors, axis=0)
    limit = np.maximum(level.margin * (1 + 2 / count) * np.max(moved, axis=0), level.floor)
    return np.where(usual > limit, usual, 0)
