"""Where rounding decides the single values, their sizes as a whole still hold: a sound keeps its loudness."""

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import chunks, is_defined, is_float, sampled
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import MOST_REL_L2

# Each figure is one number, which scatters more widely than an error that is summed over many.
_MARGIN = 8
_FEWEST_VALUES = 256
_NEGLIGIBLE = 0.01
_FIGURES = ("root mean square", "mean", "tenth percentile of sizes", "median size", "largest size")


def wrong_spread(name: str, got: Array, evidence: Evidence) -> Fault | None:
    """No figure depends on the order or the number of the values."""
    truth = evidence.truth[name]
    if not is_float(truth) or evidence.traits_of(name).selected or not evidence.rounded:
        return None
    sides = (got, truth, evidence.unrounded[name], *(run.outputs[name] for run in evidence.rounded))
    ours, right, usual, *rounded = map(_figures, sides)
    # A runtime that calibrates by itself adds noise and clips in ways that no probe does.
    floor = MOST_REL_L2 if evidence.self_calibrated(name) else max(_NEGLIGIBLE, evidence.level_of(name).floor)
    moved = np.abs(np.array(rounded) - usual).max(0)
    times = np.abs(ours - right) / np.maximum(_MARGIN * moved, floor * np.maximum(right, right[0]) + 1e-37)
    if not times.max() > 1:
        return None
    at = int(times.argmax())
    text = (
        f"has {ours[at]:.2g} instead of {right[at]:.2g} as its {_FIGURES[at]}. Rounding decides its single "
        f"values, but moves that by only {moved[at]:.2g}"
    )
    return Fault("inaccurate", text)


def _figures(array: Array) -> Array:
    """NaN where there are too few values."""
    _, (values,) = sampled(array)
    if (values := values[is_defined(values)]).size < _FEWEST_VALUES:
        return np.full(len(_FIGURES), np.nan)
    largest = max(np.abs(piece[is_defined(piece)]).max(initial=0) for _, (piece,) in chunks(array))
    sizes = np.quantile(np.abs(values), (0.1, 0.5))
    return np.array([np.sqrt(np.square(values).mean()), values.mean(), *sizes, largest])
