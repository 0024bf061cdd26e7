"""Chooses the batches that get rounding probes of their limits, and judges them."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import IntEnum
from statistics import median

from trtmatrix.checks.accuracy.checker import OutputChecker
from trtmatrix.judge.difference import Difference, Differences, total
from trtmatrix.judge.evidence import Evidence, Limits
from trtmatrix.judge.fault import Fault
from trtmatrix.judge.sensitivity import MOST_NOISE
from trtmatrix.runtime.ready import ReadyCell


class _Doubt(IntEnum):
    NONE = 0
    ODD = 1
    """Within the limits, but its small values are further off than the first batch's."""
    STEPPED = 2
    """Beyond them behind a comparison or a choice, as most healthy batches of such a model are."""
    BEYOND = 3


# Each closer look costs several runs of the reference. When the worst batches pass, the milder ones do.
_MOST_LOOKS = {_Doubt.NONE: 0, _Doubt.ODD: 2, _Doubt.STEPPED: 32, _Doubt.BEYOND: math.inf}
_MOST_OUTLIERS, _STANDS_OUT = 4, 2


@dataclass
class Looks:
    """What the closer looks have found so far."""

    limits: dict[str, Limits] = field(default_factory=dict)
    faults: dict[str, Fault] = field(default_factory=dict)
    batch: int = 0
    unsettled: dict[str, str] = field(default_factory=dict)
    """The outputs that rounding decides in some batch, and what it does to each."""
    unprobed: bool = False
    """Whether some batch had no probe."""


def look_closer(cell: ReadyCell, checker: OutputChecker, judged: list[Differences]) -> Looks:
    """Judges the first batch on its own evidence, then those that its limits do not cover, worst first."""
    looks, seen = Looks(), set[int]()
    whole = {name: total(filter(None, (batch[name] for batch in judged))) for name in judged[0]}

    def is_wrong(index: int) -> bool:
        seen.add(index)
        found, evidence = checker.assess(cell.dataset.batches[index], cell.got(index))
        looks.faults, looks.batch = found.faults, index if found.faults else 0
        for name, why in found.excused.items():
            if evidence.traits_of(name).selected or not _is_near_zero(judged[index][name], whole[name]):
                looks.unsettled[name] = why
        looks.unprobed |= not evidence.rounded
        _widen(looks, evidence, judged[index])
        return bool(looks.faults)

    if is_wrong(0):
        return looks
    traits, taken = checker.traits.outputs, Counter[_Doubt]()
    stepwise = {name for name, output in traits.items() if output.stepwise} | looks.unsettled.keys()
    # Rows that change places widen the limits without measure, so those cover no other batch's rows.
    picked = {n for n in judged[0] if n in traits and traits[n].selected and n not in checker.tolerances}
    lowest = dict.fromkeys(picked, Limits(checker.level.floor, math.inf))

    def doubt_of(index: int) -> tuple[_Doubt, float]:
        return _doubt(judged[index], looks.limits | lowest, stepwise)

    for index in sorted(range(1, len(judged)), key=doubt_of, reverse=True):
        doubt, _ = doubt_of(index)  # The limits widen with every look.
        taken[doubt] += 1
        if taken[doubt] <= _MOST_LOOKS[doubt] and is_wrong(index):
            return looks
    # Limits that one loud or touchy batch has widened must not cover a fault in another.
    outliers = [index for index in _outliers(judged, checker.level.floor) if index not in seen]
    any(map(is_wrong, outliers[:_MOST_OUTLIERS]))
    return looks


def _is_near_zero(error: Difference | None, whole: Difference) -> bool:
    """Whether the error is large only because this batch's values are small."""
    return error is not None and not error.mismatches and error.rms <= MOST_NOISE * whole.size


def _outliers(judged: list[Differences], floor: float) -> list[int]:
    """The batches whose errors, for their own size, stand out from the first's or the usual, worst first."""
    times: dict[int, float] = {}
    for name in judged[0]:
        errors = {index: error for index, batch in enumerate(judged) if (error := batch.get(name))}
        sizes = [(error.rel_l2, error.peak, error.max_rel) for error in errors.values()]
        for column in zip(*sizes, strict=True):
            usual = max(min(column[0], median(column)), floor / _STANDS_OUT)
            for index, size in zip(errors, column, strict=True):
                if size > _STANDS_OUT * usual:
                    times[index] = max(times.get(index, 0), size / usual)
    return sorted(times, key=times.__getitem__, reverse=True)


def _widen(looks: Looks, evidence: Evidence, errors: Differences) -> None:
    for name, error in errors.items():
        limits = evidence.limits(name, error.largest_truth if error else 0)
        if error and not looks.faults:
            limits = replace(limits, mean_rel=max(limits.mean_rel, 2 * error.mean_rel))
        known = limits if looks.faults else looks.limits.get(name, limits)
        looks.limits[name] = Limits(*map(max, vars(limits).values(), vars(known).values(), strict=True))


def _doubt(errors: Differences, limits: dict[str, Limits], stepwise: set[str]) -> tuple[_Doubt, float]:
    """What speaks against a batch, given the limits seen so far, and how strongly."""
    doubts = [(_Doubt.NONE, 0.0)]
    for name, error in errors.items():
        if error and error.non_finite:
            doubts.append((_Doubt.BEYOND, math.inf))
        elif error is None or error.mismatches or limits[name].exceeded_by(error):
            size = max(error.rel_l2, error.mismatches / error.elements) if error else 1
            doubts.append((_Doubt.STEPPED if name in stepwise else _Doubt.BEYOND, size))
        elif error.mean_rel > limits[name].mean_rel:
            doubts.append((_Doubt.ODD, error.mean_rel / limits[name].mean_rel))
    return max(doubts)
