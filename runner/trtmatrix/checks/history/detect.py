"""Finds where a noisy series moves to a new level."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

SETTLED = 5
"""Values that a history needs before it has a level to step away from."""
_SIGNIFICANT = 5.5
"""Standard errors. High, because every position of every cell is tried after every run."""
_SPIKE = 3.5
_WINDOW = 60
_HINT = 3.0**2
"""A hinted position wins if it fits nearly as well as the best: noise blurs where a step is."""


def find_steps(
    values: Sequence[float], hints: Sequence[bool], least_noise: float, least_step: float
) -> list[int]:
    """The first index of each new level. `hints` marks the values just after a known change."""
    if len(values) <= SETTLED:
        return []
    series = np.asarray(values, dtype=np.float64)
    noise = max(_noise(series), least_noise)
    series = _without_spikes(series, noise)
    cuts = _cuts(series / noise, np.asarray(hints), 0, len(series))
    # The weakest goes first, since dropping it changes the levels on both sides of its neighbours.
    while cuts:
        parts = np.split(series, cuts)
        strengths = [_strength(before, after, noise, least_step) for before, after in pairwise(parts)]
        if min(strengths) >= 1:
            break
        del cuts[int(np.argmin(strengths))]
    return [cut for cut in cuts if cut >= SETTLED]


def _noise(series: Values) -> float:
    """From run-to-run differences, of which a step or a spike moves only one or two."""
    jumps = np.abs(np.diff(series))
    ordinary = jumps[jumps <= 6 * np.median(jumps)]
    # A short history may have been quiet by luck.
    return float(np.sqrt(np.mean(ordinary**2) / 2)) * (1 + 4 / len(ordinary))


def _without_spikes(series: Values, noise: float) -> Values:
    """One odd run between two ordinary ones is no level. The newest has no successor to say so, and stays."""
    before = np.concatenate([series[2:3], series[:-1]])
    after = np.concatenate([series[1:], series[-1:]])
    usual = np.median([before, series, after], axis=0)
    return np.where(np.abs(series - usual) > _SPIKE * noise, usual, series)


def _cuts(series: Values, hints: NDArray[np.bool_], start: int, end: int) -> list[int]:
    """Binary segmentation. Windows are tried too: a short excursion vanishes in a long series' means."""
    if end - start < 2:
        return []
    windows = [(first, min(first + _WINDOW, end)) for first in range(start, end - _WINDOW // 2, _WINDOW // 2)]
    for first, last in [(start, end), *windows]:
        scores = _scores(series[first:last])
        if scores.max() > _SIGNIFICANT**2:
            cut = first + 1 + int(np.argmax(scores + _HINT * hints[first + 1 : last]))
            return [*_cuts(series, hints, start, cut), cut, *_cuts(series, hints, cut, end)]
    return []


def _scores(series: Values) -> Values:
    """For each place to cut, the squared difference of the two means, in standard errors."""
    size = len(series)
    left = np.arange(1, size)
    scores: Values = np.cumsum(series - series.mean())[:-1] ** 2 * size / (left * (size - left))
    return scores


def _strength(before: Values, after: Values, noise: float, least_step: float) -> float:
    """At least 1 for a step that is both large enough to matter and clear of the noise."""
    size = abs(float(after.mean() - before.mean()))
    error = noise * (1 / len(before) + 1 / len(after)) ** 0.5
    return float(min(size / least_step, size / error / (_SIGNIFICANT - 1)))
