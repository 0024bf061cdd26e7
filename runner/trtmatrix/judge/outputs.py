"""Decides whether one batch's outputs are right."""

import math
from dataclasses import dataclass, field

import numpy as np

from trtmatrix.core.arrays import Array
from trtmatrix.judge import patterns, selections, sensitivity, ties
from trtmatrix.judge.astray import astray
from trtmatrix.judge.derived import contradiction
from trtmatrix.judge.difference import Difference, chunks, difference, is_float
from trtmatrix.judge.evidence import COARSEST_COUNTED, Evidence
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.layout import misarrangement
from trtmatrix.judge.leaps import leaps_too_often
from trtmatrix.judge.sets import SetMatch
from trtmatrix.judge.spread import wrong_spread
from trtmatrix.judge.totals import wrong_total
from trtmatrix.worker.tensors import FLOAT_POISON, INTEGER_POISON, Tensors


@dataclass(frozen=True)
class Assessment:
    """By output name. The texts complete "Rounding alone ..."."""

    faults: dict[str, Fault] = field(default_factory=dict)
    excused: dict[str, str] = field(default_factory=dict)
    """They are far off, and rounding may have done it."""


def assess(got: Tensors, evidence: Evidence) -> Assessment:
    found = Assessment()
    # Where rows change places, the noise of single elements says nothing, so the match alone decides.
    sets = selections.match_rows(got, evidence)
    for name, truth in evidence.truth.items():
        if name not in got:
            found.faults[name] = Fault("inaccurate", "is missing")
            continue
        if rows := sets.get(name):
            fault = _non_finite(got[name], truth) or _set_fault(name, got[name], rows, evidence)
            excuse = "changes which rows it picks" if rows.excused else None
        else:
            fault = _fault_in_place(name, got[name], evidence)
            excuse = sensitivity.reshapes(name, got[name], evidence) if fault else None
        if excuse:
            fault = _non_finite(got[name], truth) or fault
        if not fault:
            excuse = None if name in sets else sensitivity.decides(name, got[name], evidence)
        if excuse and (not fault or fault.kind == "inaccurate"):
            fault = wrong_spread(name, got[name], evidence)
        if fault:
            found.faults[name] = fault
        elif excuse:
            found.excused[name] = excuse
    for name in () if found.faults else evidence.truth:
        if fault := contradiction(name, got, evidence):
            found.faults[name] = fault
            found.excused.pop(name, None)
    return found


def faults(got: Tensors, evidence: Evidence) -> dict[str, Fault]:
    """By output name. Empty when none is shown to be wrong."""
    return assess(got, evidence).faults


def _fault_in_place(name: str, got: Array, evidence: Evidence) -> Fault | None:
    truth = evidence.truth[name]
    if (flips := ties.sure_flips(name, got, evidence)) is not None:
        if flips.size:
            text = f"differs in {flips.size} of {truth.size} values that are not near the threshold"
            text += _unwritten(got) + misarrangement(got, truth, 0)
            return _non_finite(got, truth) or Fault("inaccurate", text, int(flips[0]))
        if not evidence.level_of(name).quantized:  # There much counts as near, so the flips are counted too.
            return None
    fault = _fault(name, got, truth, evidence)
    is_index = evidence.traits_of(name).scores and name not in evidence.tolerances
    return None if fault and is_index and ties.points_at_equal_scores(name, got, evidence) else fault


def _non_finite(got: Array, truth: Array) -> Fault | None:
    if not is_float(got) or np.isfinite(got).all() or not np.isfinite(truth).all():
        return None
    return Fault("non-finite", f"has values that are NaN or infinite{_unwritten(got)}")


def _set_fault(name: str, got: Array, rows: SetMatch, evidence: Evidence) -> Fault | None:
    truth, floor = evidence.truth[name], evidence.level_of(name).floor
    if name in rows.shifted:
        return Fault("inaccurate", rows.shifted[name])
    if rows.passed and not rows.reordered:
        return None
    if got.shape == truth.shape and np.allclose(got, truth, floor * is_float(truth), 0):
        # Another output may be what parted the rows. One that is right in its place is not blamed.
        return None
    if rows.passed:
        return Fault("inaccurate", "has the right rows in another order")
    if not rows.counts_fit:
        return Fault("inaccurate", "counts other rows than it has")
    if rows.wrong_count:
        return Fault("inaccurate", "has another number of rows, although rounding only ever replaces some")
    if rows.strayed:
        return Fault("inaccurate", f"has {rows.strayed} of its rows far further off than rounding moves them")
    text = f"does not match as a set: {rows.unmatched} of both sides' {rows.rows} rows lack a partner"
    if rows.unmatched > rows.allowed:
        return Fault("inaccurate", f"{text} (limit {rows.allowed})")
    return Fault("inaccurate", f"{text}, {rows.unexplained} of them far from any tie")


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
            f"is off by {error.rel_l2:.2g} in relative L2{_limit(limits.rel_l2)} "
            f"and by up to {error.max_abs:.2g}{_limit(limits.max_abs)}"
        )
        return Fault("inaccurate", text + misarrangement(got, truth, limits.rel_l2), error.worst)
    if name in evidence.tolerances or error.max_abs <= limits.negligible:
        return None
    if fault := wrong_total(name, got, evidence):
        return fault
    if evidence.moved(name) > sensitivity.MOST_NOISE:
        return None
    if fault := astray(name, got, error, evidence):
        return fault
    if not (sample := patterns.sample_of(name, got, evidence)):
        return None
    return patterns.wrong_gain(name, sample, evidence) or patterns.wrong_part(name, sample, evidence)


def _limit(limit: float) -> str:
    return f" (limit {limit:.2g})" if math.isfinite(limit) else ""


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
        slight = error.rel_l2 < sensitivity.SLIGHT
        allowed = max(min(2 * flips, math.ceil(error.elements / 2)), flips if slight else 0)
        allowed = 2 * flips if sensitivity.decides(name, got, evidence) else allowed
        step = 2 * max((moved.max_abs for moved, _ in noise), default=0)
        if (
            error.mismatches
            and not evidence.level_of(name).quantized
            and leaps_too_often(name, got, evidence)
        ):
            allowed = 0
    if error.mismatches <= allowed and error.max_abs <= step:
        return None
    text = f"differs in {error.mismatches} of {error.elements} values"
    return Fault("inaccurate", text + _unwritten(got) + misarrangement(got, truth, 0), error.worst)


def _unwritten(got: Array) -> str:
    poison = np.full(got.itemsize, FLOAT_POISON if is_float(got) else INTEGER_POISON, np.uint8)
    pattern = poison.view(f"u{got.itemsize}")
    count = sum(int((piece.view(pattern.dtype) == pattern).sum()) for _, (piece,) in chunks(got))
    # One byte is too little to tell poison from a result.
    return f"; {count} were never written" if count and got.itemsize > 1 else ""
