"""The cells of one model, shape and target: one grid and one set of charts. Targets never share an axis."""

from dataclasses import dataclass
from typing import NamedTuple, get_args

from trtmatrix.core import words
from trtmatrix.core.cells import DEFAULT_SHAPE, Precision
from trtmatrix.core.grouping import grouped
from trtmatrix.core.results import Cell, FindingKind, Results
from trtmatrix.report.charts import Axis, axis, time_axis
from trtmatrix.report.overview import urgency

# Warnings that cast no doubt on a cell's results. A waived fault, or a baseline's, is a warning too.
_HARMLESS: tuple[FindingKind, ...] = (
    "fixed",
    "history-step",
    "launch-bound",
    "precision-not-applied",
    "setting-ignored",
    "slower",
    "slower-than-higher-precision",
    "slower-than-native",
    "tensorrt-share",
    "type-changed",
)


class Fastest(NamedTuple):
    cell: Cell
    ms: float
    end_to_end: bool


class Dot(NamedTuple):
    cell: Cell
    ms: float
    error: float


@dataclass(frozen=True)
class Panel:
    cells: list[Cell]

    @property
    def title(self) -> str:
        first = self.cells[0]
        return (
            first.model + (f", shape {first.shape}" * (first.shape != DEFAULT_SHAPE)) + words.on(first.target)
        )

    @property
    def state(self) -> str:
        return words.state(min(self.cells, key=urgency))

    @property
    def precisions(self) -> list[str]:
        present = {cell.precision for cell in self.cells}
        return [precision for precision in get_args(Precision) if precision in present]

    @property
    def rows(self) -> dict[str, dict[str, Cell]]:
        """By environment, then precision."""
        rows = grouped(self.cells, lambda cell: cell.environment)
        return {name: {cell.precision: cell for cell in cells} for name, cells in rows.items()}

    @property
    def timed(self) -> list[Cell]:
        order = self.precisions
        return sorted((cell for cell in self.cells if cell.latency), key=lambda c: order.index(c.precision))

    @property
    def fastest(self) -> Fastest | None:
        """Of the cells that pass. GPU time is never ranked against wall-clock time."""
        timed = [(cell, cell.latency) for cell in self.cells if cell.latency and _is_sound(cell)]
        mixed = len({latency.median_ms == latency.end_to_end_ms for _, latency in timed}) > 1
        ranked = (Fastest(cell, it.end_to_end_ms if mixed else it.median_ms, mixed) for cell, it in timed)
        return min(ranked, key=lambda each: each.ms, default=None)

    @property
    def time_axis(self) -> Axis:
        return time_axis(cell.latency for cell in self.cells if cell.latency)

    @property
    def ratio_axis(self) -> Axis | None:
        timings = [cell.latency for cell in self.cells if cell.latency and cell.latency.ratio]
        ratios = [r for t in timings for r in (t.ratio, 1 + (t.allowance or 0), *(t.interval or ()))]
        if not ratios:
            return None
        # One wild interval runs off the edge rather than squeezing all the others.
        centres = [t.ratio for t in timings if t.ratio]
        low, high = min(1, *centres) / 2, max(1, *centres) * 2
        return axis([0.95, 1.05, *(min(high, max(low, r)) for r in ratios if r is not None)], log=True)

    @property
    def dots(self) -> list[Dot]:
        """Speed against accuracy."""
        outputs = ((cell, words.worst_output(cell)) for cell in self.cells)
        return [
            Dot(cell, cell.latency.median_ms, output.rel_l2)
            for cell, output in outputs
            if cell.latency and output and output.rel_l2 is not None and not output.non_finite
        ]

    @property
    def error_axis(self) -> Axis:
        """Leaves room between the smallest error and the exact results on the bottom edge."""
        errors = [dot.error for dot in self.dots]
        return axis(errors if all(errors) else [*errors, *(error / 10 for error in errors)], log=True)

    def labelled(self, across: Axis, up: Axis) -> list[Dot]:
        """The dots that get a label: from the top down, those whose label covers no other."""
        chosen: list[Dot] = []
        for dot in sorted(self.dots, key=lambda dot: -dot.error):
            if all(
                abs(across.share(dot.ms) - across.share(other.ms)) > 0.14
                or abs(up.share(dot.error) - up.share(other.error)) > 0.12
                for other in chosen
            ):
                chosen.append(dot)
        return chosen


def _is_sound(cell: Cell) -> bool:
    doubts = [each for each in cell.findings if each.severity != "note" and each.kind not in _HARMLESS]
    return cell.status == "ok" and cell.verdict == "pass" and not doubts


def tried_cells(results: Results) -> list[Cell]:
    """Without those of an environment that was skipped whole: its decision says that in one line."""
    tried = {(cell.target, cell.environment) for cell in results.cells if cell.status != "skipped"}
    tried |= {(each.target, each.name) for each in results.environments if not each.not_run}
    return [cell for cell in results.cells if (cell.target, cell.environment) in tried]


def panels(results: Results) -> list[Panel]:
    """Those with a failing or undecided cell first."""
    groups = grouped(tried_cells(results), lambda cell: (cell.target, cell.model, cell.shape)).values()
    return sorted(map(Panel, groups), key=lambda panel: (panel.state != "fail", panel.state != "undecided"))
