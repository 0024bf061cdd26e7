"""One cell's series as a line of bounded length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trtmatrix.checks.history.series import Point
from trtmatrix.checks.history.steps import Quantity, Step
from trtmatrix.report.charts import Axis, axis

_MARKS = 12
_HEADROOM = {"error": 4.0}
"""The least that an axis shows around the values, so that a flat history looks flat."""


@dataclass(frozen=True)
class Plot:
    quantity: Quantity
    latest: float
    current: bool
    """False if the cell's newest run gave no such figure."""
    across: Axis
    values: Axis
    line: str
    """Points in a 1000 by 1000 box."""
    end: int
    marks: list[tuple[int, Step]]


def plot(
    points: Sequence[Point], quantity: Quantity, steps: Sequence[Step], places: dict[str, int], room: int
) -> Plot | None:
    """`places` gives each run's position from the left. About `room` points are drawn at most."""
    shown = [(places[p.run], value) for p in points if (value := p.values.get(quantity)) is not None]
    if not shown:
        return None
    positive = [value for _, value in shown if value > 0] or [1e-7]
    middle, headroom = float(np.median(positive)), _HEADROOM.get(quantity, 1.08)
    values = axis([min(positive), max(positive), middle / headroom, middle * headroom], log=True)
    across = Axis(0, len(places) - 1) if len(places) > 1 else Axis(-1, 1)
    line = " ".join(f"{_units(across.at(x))},{_units(values.up(y))}" for x, y in _thinned(shown, room))
    marks = [(places[step.first.run], step) for step in steps if step.quantity == quantity]
    end, latest = shown[-1]
    return Plot(quantity, latest, end == places[points[-1].run], across, values, line, end, marks[-_MARKS:])


def _thinned(shown: list[tuple[int, float]], room: int) -> list[tuple[int, float]]:
    """Keeps each stretch's extremes, so no spike disappears."""
    if len(shown) <= room:
        return shown
    values = np.array([value for _, value in shown])
    stretches = np.array_split(np.arange(len(shown)), room // 2)
    extremes = {int(part[pick(values[part])]) for part in stretches for pick in (np.argmin, np.argmax)}
    return [shown[index] for index in sorted(extremes | {0, len(shown) - 1})]


def _units(percentage: str) -> int:
    return round(float(percentage.rstrip("%")) * 10)
