"""Steps in a cell's own history. A comparison within one run cannot see all releases moving together."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from trtmatrix.checks.history.detect import find_steps
from trtmatrix.checks.history.series import Measurements, Point, points_of, read_history
from trtmatrix.core import words
from trtmatrix.core.gates import GAUGES
from trtmatrix.core.results import Finding, GateName, Results
from trtmatrix.store.catalog import stored_runs

Quantity = Literal[GateName, "error"]
QUANTITIES: tuple[Quantity, ...] = (*GAUGES, "error")
_WARNED_RUNS = 5
"""After this many runs the new level is the cell's history."""
_COMPARED_RUNS = 120


class _Scale(NamedTuple):
    least_noise: float
    """The spread assumed, as a fraction, however quiet the history has been."""
    least_factor: float
    least_lone_factor: float
    """For the newest run alone, when nothing on record changed: a busy CPU has odd runs."""
    floor: float
    """Smaller values are all alike."""


_GPU_LATENCY = _Scale(0.005, 1.05, 1.05, 1e-6)
_CPU_LATENCY = _Scale(0.05, 1.15, 1.5, 1e-6)
_SCALES = {
    "error": _Scale(0.05, 2.0, 2.0, 1e-6),
    "memory": _Scale(0.02, 1.2, 1.2, 1),
    "build_time": _Scale(0.1, 1.5, 2.0, 0.1),
}


@dataclass(frozen=True)
class Step:
    quantity: Quantity
    first: Point
    """The first run at the new level."""
    runs_since: int
    before: float
    after: float
    changes: tuple[str, ...]

    @property
    def movement(self) -> str:
        verb = "rose" if self.after > self.before else "fell"
        if self.quantity == "error":
            return f"Error {verb} from {words.error(self.before)} to {words.error(self.after)}"
        share = f" {abs(self.after / self.before - 1):.0%}," if self.before else ""
        gauge = GAUGES[self.quantity]
        return f"{gauge.title} {verb}{share} from {gauge.show(self.before)} to {gauge.show(self.after)}"

    @property
    def cause(self) -> str:
        return f"What changed: {'; '.join(self.changes)}." if self.changes else "Nothing on record changed."


def fresh_steps(results: Results, reports: Path) -> list[list[Finding]]:
    """For each cell, warnings if it has lately left the level of its earlier runs on this machine."""
    started = results.started.astimezone()
    earlier = [run for run in stored_runs(reports) if run.started < started and run.is_of(results.matrix)]
    history, _ = read_history(earlier[-_COMPARED_RUNS:])
    findings: list[list[Finding]] = [[] for _ in results.cells]
    now = Measurements.model_validate(results, from_attributes=True)
    for position, key, point in points_of(now, "", reports):
        for quantity in QUANTITIES:
            if step := _fresh_step(history.get(key, []), point, quantity):
                when = (
                    "this run" if step.first is point else f"the run of {step.first.started:%Y-%m-%d %H:%M}"
                )
                message = (
                    f"{step.movement} in {when}, against this cell's history on {key.machine.name}. "
                    f"{step.cause}"
                )
                findings[position].append(Finding(kind="history-step", severity="warning", message=message))
    return findings


def steps_of(points: Sequence[Point], quantity: Quantity) -> list[Step]:
    points = [point for point in points if quantity in point.values]
    if not points:
        return []
    values = [point.values[quantity] for point in points]
    scale = _SCALES.get(quantity, _GPU_LATENCY if points[-1].on_gpu else _CPU_LATENCY)
    cuts = find_steps(
        [math.log(max(value, scale.floor)) for value in values],
        [False, *(one.facts != next_one.facts for one, next_one in pairwise(points))],
        scale.least_noise,
        math.log(scale.least_factor),
    )
    steps = [
        Step(
            quantity,
            first=points[cut],
            runs_since=len(points) - cut,
            before=median(values[start:cut]),
            after=median(values[cut:end]),
            changes=changed_facts(points[cut - 1].facts, points[cut].facts),
        )
        for start, cut, end in zip([0, *cuts], cuts, [*cuts[1:], len(points)], strict=False)
    ]
    return [step for step in steps if step.changes or step.runs_since > 1 or _stands_alone(step, scale)]


def _stands_alone(step: Step, scale: _Scale) -> bool:
    return max(step.before, step.after) >= min(step.before, step.after) * scale.least_lone_factor


def _fresh_step(earlier: Sequence[Point], now: Point, quantity: Quantity) -> Step | None:
    steps = steps_of([*earlier, now], quantity) if quantity in now.values else []
    if not steps:
        return None
    # In a noisy history a step may become clear only after many runs. It is news then.
    fresh = steps[-1].runs_since <= _WARNED_RUNS or len(steps) > len(steps_of(earlier, quantity))
    return steps[-1] if fresh else None


def changed_facts(before: dict[str, str], after: dict[str, str]) -> tuple[str, ...]:
    values = {name: (before.get(name) or "none", after.get(name) or "none") for name in before | after}
    return tuple(f"{name} {_short(old)} → {_short(new)}" for name, (old, new) in values.items() if old != new)


def _short(fact: str) -> str:
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{20,}", r"\1", fact)
