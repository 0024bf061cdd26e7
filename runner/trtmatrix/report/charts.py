"""Axes for inline SVG. Positions are percentages, so a chart fits any width and its text keeps its size."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from trtmatrix.core.results import Latency

_MAX_BARS = 8
_BAR_PIXELS = 38


class Axis(NamedTuple):
    low: float
    high: float
    log: bool = False

    def at(self, value: float) -> str:
        """From the left. Values beyond the axis stop at its ends."""
        return f"{self.share(value):.1%}"

    def up(self, value: float) -> str:
        """From the bottom."""
        return f"{1 - self.share(value):.1%}"

    def span(self, start: float, end: float) -> str:
        return f"{self.share(end) - self.share(start):.1%}"

    def ticks(self, most: int = 5) -> list[float]:
        """Round values on the axis."""
        if self.log and self.high / self.low > 8:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            digits = (1, 3) if self.high / self.low < 100 else (1,)
            ticks = [digit * 10.0**power for power in powers for digit in digits]
            ticks = [tick for tick in ticks if self.low <= tick <= self.high]
            return ticks[:: math.ceil(len(ticks) / most)]
        least = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * digit for digit in (1, 2, 5, 10, 20) if unit * digit > least)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]

    def share(self, value: float) -> float:
        value = min(self.high, max(self.low, value))
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def axis(values: Iterable[float | None], log: bool = False) -> Axis:
    """Covers the values that it can show, with a margin."""
    usable = [v for v in values if v is not None and abs(v) < 1e100 and (v > 1e-100 or not log)] or [1.0]
    low, high = min(usable), max(usable)
    if log:
        factor = max(1.02, math.exp((math.log(high) - math.log(low)) * 0.06))
        return Axis(low / factor, high * factor, log=True)
    margin = max((high - low) * 0.06, abs(high) * 0.01) or 1.0
    return Axis(low - margin, high + margin)


def time_axis(timings: Iterable[Latency]) -> Axis:
    """From the fastest iteration to p99. With the slowest, a single stall would flatten the rest."""
    return axis(
        (ms for t in timings for ms in (t.median_ms, t.p99_ms, *t.deciles_ms[:1], *t.process_medians_ms)),
        log=True,
    )


class Bar(NamedTuple):
    label: str
    elements: int
    left: str
    middle: str
    width: str
    height: int


def histogram(counts: dict[int, int]) -> list[Bar]:
    """A bar per power of ten. The first takes in the smallest errors where there are too many powers."""
    first = max(min(counts), max(counts) - _MAX_BARS + 1)
    bins = {f"1e{power}": counts.get(power, 0) for power in range(first + 1, max(counts) + 1)}
    lowest = f"<1e{first + 1}" if first > min(counts) else f"1e{first}"
    bins = {lowest: sum(count for power, count in counts.items() if power <= first)} | bins
    across = Axis((len(bins) - _MAX_BARS) / 2, (len(bins) + _MAX_BARS) / 2)
    tallest = max(1, *bins.values())
    return [
        Bar(
            label,
            count,
            across.at(n + 0.1),
            across.at(n + 0.5),
            across.span(n + 0.1, n + 0.9),
            math.ceil(_BAR_PIXELS * count / tallest),
        )
        for n, (label, count) in enumerate(bins.items())
    ]
