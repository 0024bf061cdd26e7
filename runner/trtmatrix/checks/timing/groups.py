"""Times groups of cells in rounds until every comparison is decided or its time is up."""

import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.determinism import check_determinism
from trtmatrix.checks.timing.gains import judge_gains
from trtmatrix.checks.timing.rounds import TimedCell, time_wave, waves
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult, Figures, ended, failed_once, made, missed, not_applicable
from trtmatrix.core.errors import FailureError
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import WRONG, Conditions
from trtmatrix.core.threads import side_by_side
from trtmatrix.judge import speed
from trtmatrix.judge.latency import FEWEST_ROUNDS
from trtmatrix.judge.speed import Comparison
from trtmatrix.runtime.context import RunContext

_BUILDS_BEFORE_BLAME = 3
_MOST_DISTURBED_IN_A_ROW = 10
# While all rounds fit in this time, a decided comparison on a GPU gets more to make its figure exact.
_REFINING_SECONDS = 12


class TimingGroup:
    """The cells of one model and shape that ran. `among` is how many comparisons the whole run makes."""

    def __init__(self, context: RunContext, cells: Sequence[CheckedCell], among: int) -> None:
        self._budget, self._among = context.settings.budgets.timing, among
        self.cells = [
            TimedCell(cell, [context.builds.build(cell.ready, index).folder for index in range(cell.builds)])
            for cell in cells
        ]
        self.seconds = 0.0
        self.disturbances: list[str] = []
        """Why the latest rounds in a row were thrown away."""
        self._baseline = baseline_finder(self.cells)
        for cell, baseline in self._judged_pairs():
            cell.judged = baseline.judged = True
        without_graph = {self._root(cell) for cell in self.cells if not cell.checked.execution.captures_graph}
        for cell in self.cells:
            cell.cuda_graph = self._root(cell) not in without_graph

    def wanted(self, refine: bool) -> list[list[TimedCell]]:
        """The cells that need another round, in sets that are compared with each other."""
        if len(self.disturbances) >= _MOST_DISTURBED_IN_A_ROW:
            return []
        in_time = self.seconds < self._budget
        running = [cell for cell in self.cells if not cell.failure]
        if any(len(cell.rounds) < FEWEST_ROUNDS for cell in running):
            needed = set(running) if in_time or not self.disturbances else set()
        else:
            needed = {cell for cell in running if not cell.least_sampled_build()[1]}
            for pair in self._pairs():
                if (in_time and self._gains_from_more(*pair, refine)) or needed.intersection(pair):
                    needed.update(pair)
        roots = dict.fromkeys(self._root(cell) for cell in running if cell in needed)
        return [[cell for cell in running if cell in needed and self._root(cell) is root] for root in roots]

    def to_rebuild(self) -> set[TimedCell]:
        """Both sides of a slowdown, where it could be the luck of one build."""
        sides = {side for pair in self._judged_pairs() if self._compare(*pair).slower for side in pair}
        return {side for side in sides if _builds_vary(side) and len(side.builds) < _BUILDS_BEFORE_BLAME}

    def results(self) -> dict[CellId, list[CheckResult]]:
        def results_of(cell: TimedCell) -> list[CheckResult]:
            found = [self._latency(cell), check_determinism(cell.checked, cell.processes)]
            return [*found, cell.precision or not_applicable("precision", "it was never timed")]

        return dict(zip((cell.id for cell in self.cells), side_by_side(results_of, self.cells), strict=True))

    def _latency(self, cell: TimedCell) -> CheckResult:
        if cell.failure:
            return ended("latency", cell.failure)
        why = f"the noise allowed no verdict within the time budget of {self._budget:g} s"
        if self.disturbances:
            why = f"the rounds were disturbed ({self.disturbances[-1]})"
        if not cell.rounds:
            return missed("latency", f"Latency was not measured: {why}.")
        timed = [other for other in self.cells if other.rounds and not other.failure]
        latency, findings = judge_gains(cell, speed.figures(cell.rounds, cell.cuda_graph), timed, self._among)
        findings += [failed_once(each) for each in cell.passing_failures[:1] if each.status == "failed"]
        baseline = self._baseline(cell)
        if baseline is None or baseline.failure:
            check = missed("latency", "There was no baseline to time it against.").check
        elif not _on_one_gpu(cell, baseline):
            check = missed(
                "latency", f"Latency is not compared with {cell.baseline}, which is on another GPU."
            ).check
        else:
            latency, slower = self._compare(cell, baseline).judge(latency, baseline.id.environment, why)
            findings += [slower] if slower else []
            doubt = latency.reason and f"Latency is inconclusive. {latency.reason}."
            check = made("latency", latency.rounds, unless=doubt)
            if _mends(cell, baseline):
                check = not_applicable("latency", "its baseline computes something else").check
        return CheckResult(check=check, figures=Figures(latency=latency), findings=findings)

    def _gains_from_more(self, cell: TimedCell, baseline: TimedCell, refine: bool) -> bool:
        if not _needs_verdict(cell, baseline):
            return False
        comparison = self._compare(cell, baseline)
        return comparison.open or (refine and cell.device.gpu is not None and comparison.rough)

    def _pairs(self) -> list[tuple[TimedCell, TimedCell]]:
        pairs = [(cell, self._baseline(cell)) for cell in self.cells if not cell.failure]
        return [(cell, base) for cell, base in pairs if base and not base.failure and _on_one_gpu(cell, base)]

    def _judged_pairs(self) -> list[tuple[TimedCell, TimedCell]]:
        return [pair for pair in self._pairs() if _needs_verdict(*pair)]

    def _root(self, cell: TimedCell) -> TimedCell:
        baseline = self._baseline(cell)
        return self._root(baseline) if baseline else cell

    def _compare(self, cell: TimedCell, baseline: TimedCell) -> Comparison:
        plan, other = cell.checked.ready.plan, baseline.checked.ready.plan
        same_backend = plan.environment.backend == other.environment.backend
        allowance = None if _mends(cell, baseline) else plan.gates.latency
        return Comparison(cell.rounds, baseline.rounds, same_backend, allowance, self._among)


def time_groups(context: RunContext, groups: Sequence[TimingGroup]) -> list[Conditions]:
    """Groups share their rounds, so that their processes start together."""
    conditions: list[Conditions] = []
    for index in count():
        spent = sum(group.seconds for group in groups)
        refine = spent * (index + 1) < _REFINING_SECONDS * index
        wanted = {group: sets for group in groups if (sets := group.wanted(refine))}
        if not wanted:
            doubted = {cell for group in groups for cell in group.to_rebuild()}
            if not any(side_by_side(lambda cell: _rebuild(context, cell), doubted)):
                break
            continue
        start = time.monotonic()
        sets = [cells for group_sets in wanted.values() for cells in group_sets]
        context.progress(f"timing round {index + 1}: {sum(map(len, sets))} cells")
        latest = [state for wave in waves(context, sets) for state in time_wave(context, wave, index)]
        conditions += latest
        disturbed = next((state.disturbed for state in latest if state.disturbed), None)
        for group, group_sets in wanted.items():
            group.seconds += (time.monotonic() - start) * len(group_sets) / len(sets)
            group.disturbances = [*group.disturbances, disturbed] if disturbed else []
    return conditions


def _rebuild(context: RunContext, cell: TimedCell) -> bool:
    with suppress(FailureError):
        while len(cell.builds) < _BUILDS_BEFORE_BLAME:
            cell.builds.append(context.builds.build(cell.checked.ready, len(cell.builds)).folder)
        return True
    return False


def _mends(cell: TimedCell, baseline: TimedCell) -> bool:
    """A baseline whose results the candidate mends computed something else, and sets no standard."""
    waived = any(map(baseline.checked.ready.plan.waives, WRONG))
    return baseline.checked.is_wrong and not cell.checked.is_wrong and not waived


def _needs_verdict(cell: TimedCell, baseline: TimedCell) -> bool:
    return "latency" in cell.checked.ready.plan.required and not _mends(cell, baseline)


def _builds_vary(cell: TimedCell) -> bool:
    """Builds that were equal byte for byte share a folder."""
    kept = cell.checked.ready.environment.description.builds != "none" and not cell.checked.ready.job.prebuilt
    return kept and (len(cell.builds) == 1 or len(set(cell.builds)) > 1)


def _on_one_gpu(cell: TimedCell, other: TimedCell) -> bool:
    return cell.device is other.device or not (cell.device.gpu and other.device.gpu)
