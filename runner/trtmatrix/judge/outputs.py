"""Decides whether one batch's outputs are right."""

import math
from dataclasses import dataclass

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.core.results import FindingKind
from trtmatrix.judge import selections, ties
from trtmatrix.judge.difference import Difference, chunks, difference, is_defined, is_float
from trtmatrix.judge.evidence import COARSEST_COUNTED, Evidence
from trtmatrix.judge.layout import misarrangement
from trtmatrix.judge.levels import FP32, MOST_REL_L2
from trtmatrix.judge.slices import Slices
from trtmatrix.worker.tensors import FLOAT_POISON, INTEGER_POISON, Tensors

# An element is astray when its error is this many times what rounding does to that very element.
_ASTRAY = 40
_SHARE_ASTRAY = 0.02
# Behind quantizers the measure is whole flipped steps, which no runtime exceeds by much.
_ASTRAY_IN_STEPS = 10
# Relative L2 up to which integers are quantities that moved, and not other labels.
_SLIGHT = 0.1


@dataclass(frozen=True)
class Fault:
    kind: FindingKind
    text: str
    """Completes "Output X ..."."""
    element: int | None = None


def faults(got: Tensors, evidence: Evidence) -> dict[str, Fault]:
    """By output name. Empty when all are right."""
    found = {}
    # Where rows change places, the noise of single elements says nothing, so the match alone decides.
    sets = selections.match_rows(got, evidence)
    for name, truth in evidence.truth.items():
        if name not in got:
            found[name] = Fault("inaccurate", "is missing")
        elif rows := sets.get(name):
            if fault := _non_finite(got[name], truth) or _set_fault(name, got[name], truth, rows, evidence):
                found[name] = fault
        elif (flips := ties.sure_flips(name, got[name], evidence)) is not None:
            if flips.size:
                text = f"differs in {flips.size} of {truth.size} values that are not near the threshold"
                fault = Fault(
                    "inaccurate",
                    text + _unwritten(got[name]) + misarrangement(got[name], truth, 0),
                    int(flips[0]),
                )
                found[name] = _non_finite(got[name], truth) or fault
        elif fault := _fault(name, got[name], truth, evidence):
            is_index = evidence.traits_of(name).scores and name not in evidence.tolerances
            if not (is_index and ties.points_at_equal_scores(name, got[name], evidence)):
                found[name] = fault
    return found


def _non_finite(got: Array, truth: Array) -> Fault | None:
    if not is_float(got) or np.isfinite(got).all() or not np.isfinite(truth).all():
        return None
    return Fault("non-finite", f"has values that are NaN or infinite{_unwritten(got)}")


def _set_fault(
    name: str, got: Array, truth: Array, rows: selections.SetMatch, evidence: Evidence
) -> Fault | None:
    if rows.passed or (
        got.shape == truth.shape and np.allclose(got, truth, evidence.level.floor * is_float(truth), 0)
    ):
        # Another output may be what parted the rows. One that is right in its place is not blamed.
        return None
    text = f"does not match as a set: {rows.unmatched} of both sides' {rows.rows} rows lack a partner"
    return Fault(
        "inaccurate", f"{text} (limit {rows.allowed})" if rows.counts_fit else "counts other rows than it has"
    )


def _fault(name: str, got: Array, truth: Array, evidence: Evidence) -> Fault | None:
    if got.shape != truth.shape:
        text = f"has the shape {got.shape} instead of {truth.shape}"
        limits = evidence.limits(name, float(np.abs(truth).max(initial=0)))
        return Fault("inaccurate", text + misarrangement(got, truth, limits.rel_l2))
    error = difference(got, truth)
    if error.non_finite:
        text = f"has {error.non_finite} of {error.elements} values NaN or infinite"
        return Fault("non-finite", text + _unwritten(got), error.worst)
    if not is_float(truth):
        return _integer_fault(name, got, truth, error, evidence)
    if error.mismatches:
        text = f"differs in {error.mismatches} places where the reference is NaN, infinite or masked"
        return Fault("inaccurate", text, error.worst)
    limits = evidence.limits(name, error.largest_truth)
    if limits.exceeded_by(error):
        text = (
            f"is off by {error.rel_l2:.2g} in relative L2 (limit {limits.rel_l2:.2g}) "
            f"and by up to {error.max_abs:.2g} (limit {limits.max_abs:.2g})"
        )
        return Fault("inaccurate", text + misarrangement(got, truth, limits.rel_l2), error.worst)
    if name in evidence.tolerances or error.max_abs <= limits.negligible:
        return None
    return _astray(name, got, truth, error, evidence)


def _integer_fault(
    name: str, got: Array, truth: Array, error: Difference, evidence: Evidence
) -> Fault | None:
    """Exact, unless the integers are cut from floats and rounding is seen to flip some."""
    given = evidence.tolerances.get(name)
    if given and given.mismatches is not None:
        allowed, step = given.mismatches * error.elements, math.inf
    elif given and given.max_abs is not None:
        allowed, step = math.inf, given.max_abs
    elif evidence.traits_of(name).scores and evidence.rounded:
        allowed, step = 0, 0  # Their scores decide.
    else:
        noise = evidence.noise.get(name, [])
        seen = (
            moved.mismatches if scale >= COARSEST_COUNTED else min(moved.mismatches, 1)
            for moved, scale in noise
        )
        flips = max(seen, default=0)
        # Counts and pixels may all move a little. Only where the probes move them all is that no fault.
        allowed = max(min(2 * flips, math.ceil(error.elements / 2)), flips if error.rel_l2 < _SLIGHT else 0)
        step = 2 * max((moved.max_abs for moved, _ in noise), default=0)
    if error.mismatches <= allowed and error.max_abs <= step:
        return None
    text = f"differs in {error.mismatches} of {error.elements} values"
    return Fault("inaccurate", text + _unwritten(got) + misarrangement(got, truth, 0), error.worst)


def _astray(name: str, got: Array, truth: Array, error: Difference, evidence: Evidence) -> Fault | None:
    """Finds errors in small values, such as probabilities, that large neighbours hide from the norms."""
    runs = evidence.comparable(name) if name in evidence.unrounded else []
    if runs and evidence.unrounded[name].shape != truth.shape:
        return None
    quantized, stepwise = evidence.level.quantized, evidence.traits_of(name).stepwise
    if quantized and not (runs and evidence.has_quantizers):
        return None
    if not runs and not (truth.min() >= 0 and error.largest_truth <= 1):
        return None  # Without probes, only probabilities are known to have a relative error.
    typical = max((moved.rms * scale for moved, scale in evidence.noise.get(name, [])), default=0)
    unit = (evidence.level.floor if runs else evidence.level.assumed / 10) / 4
    resolution = max(
        evidence.level.sigmoid if evidence.traits_of(name).saturating else evidence.level.smallest,
        FP32.sigmoid * _cancellation_scale(truth, error.largest_truth, evidence.traits_of(name).saturating),
    )
    count, worst, worst_at = 0, 0.0, 0
    slices = Slices(truth.shape if quantized or not stepwise else ())
    probes = [evidence.unrounded[name], *(run.outputs[name] for run in runs)] if runs else []
    with np.errstate(all="ignore"):
        for start, pieces in chunks(got, truth, *probes):
            value, right, *rounded = (piece.astype(np.float32, copy=False) for piece in pieces)
            noise = np.zeros_like(right)
            for run, piece in zip(runs, rounded[1:], strict=True):
                np.fmax(noise, np.abs(piece - rounded[0]) * (1 if quantized else run.scale), out=noise)
            # Where rounding moved nothing, as behind a ReLU, it could have moved as much as elsewhere.
            noise = np.maximum(np.where(noise > 0, noise, typical), unit * np.abs(right))
            times = np.where(is_defined(right), (np.abs(value - right) - resolution) / (noise + 1e-37), 0)
            if quantized:
                times[np.abs(value - right) <= MOST_REL_L2 * np.abs(right)] = 0
            astray = np.flatnonzero(times > (_ASTRAY_IN_STEPS if quantized else _ASTRAY))
            count += astray.size
            slices.add(start + astray)
            if (most := float(times.max())) > worst:
                worst, worst_at = most, start + int(times.argmax())
    many = count >= max(2, _SHARE_ASTRAY * error.elements)
    # The more elements there are, the further the luckiest one strays by chance.
    one = worst > _ASTRAY * math.sqrt(error.elements) and not stepwise
    if not (slices.any_wrong() or ((many or one) and not quantized)):
        return None
    relative = abs(float(got.flat[worst_at]) / float(truth.flat[worst_at]) - 1) if truth.flat[worst_at] else 1
    size = f"{relative:.0%} of" if relative < 10 else f"{relative:.2g} times"
    text = (
        f"has {count} of {error.elements} values far beyond what {evidence.level.name} rounding does to "
        f"them, the worst by {size} its size, although no error is above {error.max_abs:.2g}"
    )
    return Fault("inaccurate", text, worst_at)


def _cancellation_scale(truth: Array, largest: float, saturating: bool) -> float:
    """Inside an operator, where no probe looks, a small value can be a difference of numbers this large."""
    if saturating:
        return 1
    signed = any((piece < 0).any() for _, (piece,) in chunks(truth))
    return max(largest * (8 if signed else 1), min(1000 * largest, 1))


def _unwritten(got: Array) -> str:
    poison = np.full(got.itemsize, FLOAT_POISON if is_float(got) else INTEGER_POISON, np.uint8)
    pattern = poison.view(f"u{got.itemsize}")
    count = sum(int((piece.view(pattern.dtype) == pattern).sum()) for _, (piece,) in chunks(got))
    # One byte is too little to tell poison from a result.
    return f"; {count} were never written" if count and got.itemsize > 1 else ""
