"""One gate of one cell: what it still needs measured, and its result."""

from dataclasses import dataclass, replace

from trtmatrix.checks.timing.cell import GLANCE, MEMORY, Series, TimedCell
from trtmatrix.config.gates import WIDE, Budget, Limit
from trtmatrix.config.settings import TENSORFLOW_BACKENDS
from trtmatrix.core.check_result import CheckResult, made, missed, not_applicable
from trtmatrix.core.gates import GAUGES, as_cost
from trtmatrix.core.results import WRONG, Finding, GateName, Measure, Verdict
from trtmatrix.judge.gates import MOST_BUILDS, Comparison, Side
from trtmatrix.judge.latency import FEWEST_ROUNDS, Ratio
from trtmatrix.judge.verdict import WORSE

TIMED: tuple[GateName, ...] = ("latency", "p99", "throughput", "energy")
_MOST_FOR_MENDING = 10  # True FP32 takes five times as long as TF32.
_VERDICTS: dict[str | None, Verdict] = {
    "slower": "fail",
    "inconclusive": "undecided",
    "same": "pass",
    "faster": "pass",
}


@dataclass(frozen=True, eq=False)
class Gate:
    name: GateName
    limit: Limit
    cell: TimedCell
    baseline: TimedCell | None
    among: int

    @property
    def is_required(self) -> bool:
        return self.is_judged and self.name in self.cell.checked.ready.plan.required

    @property
    def against_baseline(self) -> Gate:
        return replace(self, limit=None) if self._is_budget else self

    @property
    def obstacle(self) -> str | None:
        """Why the cell cannot be held against its limit."""
        cell, baseline = self.cell, self.baseline
        if cell.failure:
            return cell.failure.text
        causes = (self.name, GLANCE.name) if self.limit == WIDE else (self.name,)
        for side in [cell] if self._is_budget or baseline is None else [cell, baseline]:
            if why := next(filter(None, map(side.unmeasurable.get, causes)), None):
                return f"{GAUGES[self.name].title} cannot be measured in {side.id.environment}: {why}."
        if self._is_budget:
            return None
        if baseline is None or baseline.failure:
            return "It had no baseline to be measured against."
        both_on_gpus = cell.device.gpu and baseline.device.gpu
        if cell.device is not baseline.device and (both_on_gpus or self.name in ("memory", "energy")):
            return (
                f"{GAUGES[self.name].title} is not compared with {cell.baseline}, which is on another device."
            )
        return None

    @property
    def sides(self) -> list[tuple[TimedCell, Series]]:
        """A budget holds for a cell at its best. A pair uses CUDA graphs only if both can."""
        cells = [cell for cell in (self.cell, self._peer) if cell]
        name, paired = "latency" if self.name == "p99" else self.name, all(cell.captures for cell in cells)
        return [
            (cell, Series(name, self.name in TIMED and (cell.captures if self._is_budget else paired)))
            for cell in cells
        ]

    def comparison(self) -> Comparison:
        sides = self.sides
        in_full = self.cell.series[MEMORY] or (self.cell.grows and self.is_judged)
        if self.name == "memory" and self.limit in (WIDE, None) and not in_full:
            sides = [(cell, GLANCE) for cell, _ in sides]
        ours, theirs = self._side(*sides[0]), self._side(*sides[-1])
        return Comparison(ours, theirs, self.limit if self.is_judged else None, self.among, self.name)

    def wants_round(self, in_time: bool, refine: bool) -> bool:
        if not self.is_judged or (self.limit == WIDE and not all(cell.rounds for cell, _ in self.sides)):
            return False
        comparison = self.comparison()
        rounds = comparison.main.rounds if comparison.main else 0
        if self.name == "build_time" and self.cell.keeps_builds:
            in_time = rounds < MOST_BUILDS
        elif self._rests_on_builds(comparison):
            built = zip(self.sides[: 1 if self._is_budget else 2], comparison.builds, strict=False)
            unseen = any(seen < len(cell.builds) for (cell, _), seen in built)
            if unseen and self.name != "build_time":
                return True
        more = self.is_required and in_time
        if more and refine and self.name == "latency" and self.cell.device.gpu and comparison.is_rough:
            return True
        return comparison.wants_rounds and (more or rounds < FEWEST_ROUNDS)

    def to_rebuild(self) -> list[TimedCell]:
        if not self.is_judged:
            return []
        comparison = self.comparison()
        wanted = comparison.wants_builds if self._rests_on_builds(comparison) else []
        return [cell for (cell, _), more in zip(self.sides, wanted, strict=False) if more]

    def measure(self) -> Measure | None:
        comparison = self.comparison()
        if self.name == "p99" and (not self.cell.has_tail or "p99" in self.cell.unmeasurable):
            return None
        if not (found := comparison.main):
            return replace(self, limit=None, baseline=None).measure() if self._peer else None
        baseline = found.baseline if self._peer else None
        if self._is_budget:
            baseline = theirs.candidate if (theirs := self._baseline_to_budget()) else None
        verdict = _VERDICTS.get(comparison.verdict)
        return Measure(
            value=as_cost(self.name, found.candidate),
            baseline=baseline and as_cost(self.name, baseline),
            limit=comparison.limit_in_words,
            verdict="pass" if self.limit == WIDE and verdict == "undecided" else verdict,
            rounds=found.rounds,
        )

    def result(self, why_stopped: str) -> CheckResult:
        if obstacle := self.obstacle:
            return missed(self.name, obstacle)
        comparison, gauge = self.comparison(), GAUGES[self.name]
        if not self.is_judged:
            if self._mends and comparison.main and comparison.main.value > _MOST_FOR_MENDING:
                return missed(
                    self.name,
                    f"{gauge.title} is {comparison.main.value:,.0f} times as bad as in {self.cell.baseline}, "
                    "whose wrong results hardly explain that. Set a budget for it, or accept `slower`.",
                )
            return not_applicable(self.name, "its baseline computes something else")
        rounds = comparison.main.rounds if comparison.main else 0
        if comparison.verdict == "inconclusive":
            return missed(self.name, f"{gauge.title} is inconclusive. {self.doubt(why_stopped)}.")
        if comparison.verdict != "slower":
            return CheckResult(check=made(self.name, rounds))
        finding = Finding(kind=gauge.finding, severity="fail", message=comparison.fault(), gate=self.name)
        theirs = self._baseline_to_budget() if self._is_budget else None
        if theirs and comparison.main and max(1, comparison.main.value / WORSE) < theirs.value:
            remark = f" So is the baseline, {self.cell.baseline}."
            finding = finding.replace(also_in_baseline=True, message=finding.message + remark)
        return CheckResult(check=made(self.name, rounds), findings=[finding])

    def doubt(self, why_stopped: str) -> str:
        unbuilt = (cell.unbuildable for cell in self.to_rebuild() if cell.unbuildable)
        return self.comparison().doubt(next(unbuilt, why_stopped))

    @property
    def _is_budget(self) -> bool:
        return isinstance(self.limit, Budget)

    @property
    def _peer(self) -> TimedCell | None:
        """The baseline, if it can be measured beside the cell."""
        return None if self.against_baseline.obstacle else self.baseline

    @property
    def is_judged(self) -> bool:
        if self.limit is None or self.obstacle:
            return False
        if self._is_budget or self.baseline is None:
            return True
        cell, baseline = self.cell.checked, self.baseline.checked
        frameworks = {each.ready.plan.environment.backend in TENSORFLOW_BACKENDS for each in (cell, baseline)}
        return not self._mends and (self.limit != WIDE or len(frameworks) == 1)

    @property
    def _mends(self) -> bool:
        """A baseline whose results the candidate mends may have skipped work, and sets no pace."""
        if self.baseline is None or self.name not in TIMED:
            return False
        cell, baseline = self.cell.checked, self.baseline.checked
        return baseline.is_wrong and not cell.is_wrong and not any(map(baseline.ready.plan.waives, WRONG))

    @property
    def _can_fail(self) -> bool:
        return self.is_required or (
            self.limit == WIDE and not self.cell.checked.ready.plan.waives("more-memory")
        )

    def _rests_on_builds(self, comparison: Comparison) -> bool:
        return self.is_required or (self._can_fail and comparison.is_beyond)

    def _baseline_to_budget(self) -> Ratio | None:
        return replace(self, cell=peer, baseline=None).comparison().main if (peer := self._peer) else None

    def _side(self, cell: TimedCell, series: Series) -> Side:
        """Builds that were equal byte for byte share a folder."""
        vary = cell.keeps_builds and len(set(cell.builds)) >= min(len(cell.builds), 2)
        vary = vary and self._can_fail and self.name != "build_time"
        builds = cell.checked.ready.environment.description.builds if vary else "none"
        return Side(cell.id.environment, cell.series[series], builds)
