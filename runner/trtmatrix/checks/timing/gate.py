"""One gate of one cell: what it still needs measured, and its result."""

from dataclasses import dataclass

from trtmatrix.checks.timing.cell import Series, TimedCell
from trtmatrix.core.check_result import CheckResult, made, missed, not_applicable
from trtmatrix.core.results import WRONG, Finding
from trtmatrix.judge.gates import Comparison, Side


@dataclass(frozen=True, eq=False)
class Gate:
    cell: TimedCell
    baseline: TimedCell
    among: int

    @property
    def obstacle(self) -> CheckResult | None:
        """Why the two are not compared."""
        cell, baseline = self.cell, self.baseline
        if cell.failure or baseline.failure:
            return missed("latency", "There was no baseline to time it against.")
        if cell.device.gpu and baseline.device.gpu and cell.device is not baseline.device:
            return missed(
                "latency", f"Latency is not compared with {cell.baseline}, which is on another GPU."
            )
        return None

    @property
    def is_required(self) -> bool:
        return "latency" in self.cell.checked.ready.plan.required and not (self.obstacle or self._mends)

    @property
    def sides(self) -> list[tuple[TimedCell, Series]]:
        series = Series("latency", self.cell.captures and self.baseline.captures)
        return [(self.cell, series), (self.baseline, series)]

    def comparison(self) -> Comparison:
        ours, theirs = (self._side(*side) for side in self.sides)
        allowance = None if self._mends else self.cell.checked.ready.plan.gates.latency
        return Comparison(ours, theirs, allowance, self.among)

    def wants_round(self, in_time: bool, refine: bool) -> bool:
        if not self.is_required:
            return False
        comparison = self.comparison()
        if any(
            seen < len(cell.builds) for (cell, _), seen in zip(self.sides, comparison.builds, strict=True)
        ):
            return True
        rough = refine and self.cell.device.gpu is not None and comparison.is_rough
        return in_time and (comparison.wants_rounds or rough)

    def to_rebuild(self) -> list[TimedCell]:
        wanted = self.comparison().wants_builds if self.is_required else [False, False]
        return [cell for (cell, _), more in zip(self.sides, wanted, strict=True) if more]

    def result(self, why_stopped: str) -> CheckResult:
        if obstacle := self.obstacle:
            return obstacle
        if self._mends:
            return not_applicable("latency", "its baseline computes something else")
        comparison = self.comparison()
        rounds = comparison.main.rounds if comparison.main else 0
        if comparison.verdict == "slower":
            finding = Finding(kind="slower", severity="fail", message=comparison.fault())
            return CheckResult(check=made("latency", rounds), findings=[finding])
        doubt = f"Latency is inconclusive. {self.doubt(why_stopped)}."
        return CheckResult(
            check=made("latency", rounds, doubt if comparison.verdict == "inconclusive" else None)
        )

    def doubt(self, why_stopped: str) -> str:
        unbuilt = (cell.unbuildable for cell in self.to_rebuild() if cell.unbuildable)
        return self.comparison().doubt(next(unbuilt, why_stopped))

    @property
    def _mends(self) -> bool:
        """A baseline whose results the candidate mends computed something else, and sets no standard."""
        waived = any(map(self.baseline.checked.ready.plan.waives, WRONG))
        return self.baseline.checked.is_wrong and not self.cell.checked.is_wrong and not waived

    def _side(self, cell: TimedCell, series: Series) -> Side:
        """Builds that were equal byte for byte share a folder."""
        vary = self.is_required and (len(cell.builds) == 1 or len(set(cell.builds)) > 1)
        builds = cell.checked.ready.environment.description.builds if vary else "none"
        return Side(cell.id.environment, cell.series[series], builds)
