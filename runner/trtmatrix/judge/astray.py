"""Finds errors in small values, such as probabilities, that large neighbours hide from the norms."""

import math

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge.difference import Difference, chunks, is_defined
from trtmatrix.judge.evidence import Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.levels import FP32

# An element is astray when its error is this many times what rounding does to that very element.
_ASTRAY = 40
_SHARE_ASTRAY = 0.02


def astray(name: str, got: Array, error: Difference, evidence: Evidence) -> Fault | None:
    truth, level, runs = evidence.truth[name], evidence.level_of(name), evidence.comparable(name)
    if level.quantized:
        return None  # A flipped step can hit any element, whichever ones it hit in the probes.
    if runs and evidence.unrounded[name].shape != truth.shape:
        return None
    if not runs and not (truth.min() >= 0 and error.largest_truth <= 1):
        return None  # Without probes, only probabilities are known to have a relative error.
    typical = max((moved.rms * scale for moved, scale in evidence.noise.get(name, [])), default=0)
    unit = (level.floor if runs else level.assumed / 10) / 4
    least = resolution(name, error.largest_truth, evidence)
    count, worst, worst_at = 0, 0.0, 0
    probes = [evidence.unrounded[name], *(run.outputs[name] for run in runs)] if runs else []
    with np.errstate(all="ignore"):
        for start, pieces in chunks(got, truth, *probes):
            value, right, *rounded = (piece.astype(np.float32, copy=False) for piece in pieces)
            noise = np.zeros_like(right)
            for run, piece in zip(runs, rounded[1:], strict=True):
                np.fmax(noise, np.abs(piece - rounded[0]) * run.scale, out=noise)
            # Where rounding moved nothing, as behind a ReLU, it could have moved as much as elsewhere.
            noise = np.maximum(np.where(noise > 0, noise, typical), unit * np.abs(right))
            times = np.where(is_defined(right), (np.abs(value - right) - least) / (noise + 1e-37), 0)
            count += int((times > _ASTRAY).sum())
            if (most := float(times.max())) > worst:
                worst, worst_at = most, start + int(times.argmax())
    many = count >= max(2, _SHARE_ASTRAY * error.elements)
    # The more elements there are, the further the luckiest one strays by chance.
    one = worst > _ASTRAY * math.sqrt(error.elements) and not evidence.traits_of(name).stepwise
    if not (many or one):
        return None
    relative = abs(float(got.flat[worst_at]) / float(truth.flat[worst_at]) - 1) if truth.flat[worst_at] else 1
    size = f"{relative:.0%} of" if relative < 10 else f"{relative:.2g} times"
    text = (
        f"has {count} of {error.elements} values far beyond what {level.name} rounding does to "
        f"them, the worst by {size} its size, although no error is above {error.max_abs:.2g}"
    )
    return Fault("inaccurate", text, worst_at)


def resolution(name: str, largest: float, evidence: Evidence) -> float:
    """An absolute error that no element is blamed for."""
    level = evidence.level_of(name)
    if evidence.traits_of(name).saturating:
        return level.sigmoid
    # Inside an operator, where no probe looks, a small value can be a difference of numbers this large.
    signed = any((piece < 0).any() for _, (piece,) in chunks(evidence.truth[name]))
    return max(level.smallest, FP32.sigmoid * max(largest * (8 if signed else 1), min(1000 * largest, 1)))
