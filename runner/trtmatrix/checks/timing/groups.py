"""Times groups of cells in rounds until every comparison is decided or its time is up."""

import time
from collections import defaultdict
from collections.abc import Sequence

from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.determinism import check_determinism
from trtmatrix.checks.timing.alone import measure_alone
from trtmatrix.checks.timing.cell import BUILD_TIME, MEMORY, Series, TimedCell, Wanted
from trtmatrix.checks.timing.gate import TIMED, Gate
from trtmatrix.checks.timing.latency import latency_result
from trtmatrix.checks.timing.rounds import time_wave, waves
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult, not_applicable
from trtmatrix.core.errors import FailureError
from trtmatrix.core.gates import GAUGES
from trtmatrix.core.grouping import grouped
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Conditions, GateName
from trtmatrix.core.threads import side_by_side
from trtmatrix.judge.latency import FEWEST_ROUNDS
from trtmatrix.runtime.context import RunContext

_MOST_DISTURBED_IN_A_ROW = 10
# While all rounds fit in this time, a decided comparison on a GPU gets more to make its figure exact.
_REFINING_SECONDS = 12


class TimingGroup:
    """The cells of one model and shape that ran.

    `among` is how many comparisons the whole run makes. Where latency is not judged, rounds after the
    first must fit in `spare_seconds`.
    """

    def __init__(
        self, context: RunContext, cells: Sequence[CheckedCell], among: int, spare_seconds: float = 0
    ) -> None:
        self._budget, self._among, self._spare = context.settings.budgets.timing, among, spare_seconds
        self.cells = [
            TimedCell(cell, [context.builds.build(cell.ready, index).folder for index in range(cell.builds)])
            for cell in cells
        ]
        self.seconds = self.latest_seconds = 0.0
        self.disturbances: list[str] = []
        """Why the latest rounds in a row were thrown away."""
        self._baseline = baseline_finder(self.cells)
        self._gates = {
            cell: {
                name: Gate(
                    name, getattr(cell.checked.ready.plan.gates, name), cell, self._baseline(cell), among
                )
                for name in GAUGES
            }
            for cell in self.cells
        }
        for cell, gates in self._gates.items():
            # A graph where its baseline has one too, or else where one of its candidates has.
            candidates = [each for each in self.cells if self._baseline(each) is cell]
            in_use = not candidates or cell.baseline or any(each.captures for each in candidates)
            cell.cuda_graph = gates["latency"].sides[0][1].graph and bool(in_use)
            for gate in (gates[name] for name in TIMED):
                if gate.is_required or (gate.is_judged and gate.name != "latency"):
                    for side, _ in gate.sides:
                        side.judged, side.has_tail = True, side.has_tail or gate.name == "p99"

    def wanted(self, refine: bool) -> list[Wanted]:
        """What another round should measure, in sets of cells that are compared with each other."""
        in_time = self.seconds < self._budget
        if self._is_given_up:
            return []
        wanted: Wanted = defaultdict(set)
        for cell in (cell for cell in self.cells if not cell.failure):
            gates = [gate for gate in self._gates[cell].values() if gate.wants_round(in_time, refine)]
            sides = [side for gate in gates for side in gate.sides]
            if self._lacks_rounds(cell):
                sides.append((cell, Series("latency", cell.cuda_graph)))
                if not (paired := self._gates[cell]["latency"].against_baseline).obstacle:
                    sides += paired.sides
            for side, series in sides:
                wanted[side].add(series)
        return [{cell: wanted[cell] for cell in cells} for cells in grouped(wanted, self._root).values()]

    def to_rebuild(self) -> set[TimedCell]:
        gates = () if self._is_given_up else (gate for each in self._gates.values() for gate in each.values())
        return {cell for gate in gates for cell in gate.to_rebuild() if not cell.unbuildable}

    def results(self) -> dict[CellId, list[CheckResult]]:
        why = f"the noise allowed no verdict within the time budget of {self._budget:g} s"
        if self.disturbances:
            why = f"the rounds were disturbed ({self.disturbances[-1]})"
        timed = [cell for cell in self.cells if cell.rounds and not cell.failure]

        def results_of(cell: TimedCell) -> list[CheckResult]:
            latency, *others = self._gates[cell].values()
            return [
                _with_measures(latency_result(cell, latency, timed, self._among, why), self._gates[cell]),
                *(gate.result(why) for gate in others if gate.limit is not None),
                check_determinism(cell.checked, cell.processes),
                cell.precision or not_applicable("precision", "it was never timed"),
            ]

        return dict(zip((cell.id for cell in self.cells), side_by_side(results_of, self.cells), strict=True))

    @property
    def _is_given_up(self) -> bool:
        return len(self.disturbances) >= (_MOST_DISTURBED_IN_A_ROW if self.seconds < self._budget else 1)

    def _lacks_rounds(self, cell: TimedCell) -> bool:
        """For its own figures, and for the probes that need each build in a fresh process."""
        plan = cell.checked.ready.plan
        if not cell.rounds or len({process.build for process in cell.processes}) < len(cell.builds):
            return True
        asked = cell.judged or (plan.gates.latency is not None and not plan.is_only_baseline)
        return len(cell.rounds) < FEWEST_ROUNDS and (
            asked or self.seconds + self.latest_seconds < self._spare
        )

    def _root(self, cell: TimedCell) -> TimedCell:
        baseline = self._baseline(cell)
        return self._root(baseline) if baseline else cell


def time_groups(context: RunContext, groups: Sequence[TimingGroup]) -> list[Conditions]:
    """Groups share their rounds, so that their processes start together."""
    conditions: list[Conditions] = []
    index = 0
    while True:
        spent = sum(group.seconds for group in groups)
        refine = spent * (index + 1) < _REFINING_SECONDS * index
        if wanted := {group: sets for group in groups if (sets := group.wanted(refine))}:
            conditions += _round(context, wanted, index)
            index += 1
        elif doubted := {cell for group in groups for cell in group.to_rebuild()}:
            side_by_side(lambda cell: _rebuild(context, cell), doubted)
        else:
            return conditions


def _round(context: RunContext, wanted: dict[TimingGroup, list[Wanted]], index: int) -> list[Conditions]:
    start = time.monotonic()
    sets = [cells for group_sets in wanted.values() for cells in group_sets]
    timed = [{cell: each for cell in cells if (each := cells[cell] - {MEMORY, BUILD_TIME})} for cells in sets]
    conditions = [state for wave in waves(context, timed) for state in time_wave(context, wave, index)]
    disturbed = next((state.disturbed for state in conditions if state.disturbed), None)
    seconds = time.monotonic() - start
    for group, group_sets in wanted.items():
        group.latest_seconds = seconds * len(group_sets) / len(sets)
        group.seconds += group.latest_seconds
        group.disturbances = [*group.disturbances, disturbed] if disturbed else []
        group.seconds += sum(measure_alone(context, cells, index) for cells in group_sets)
    return conditions


def _with_measures(result: CheckResult, gates: dict[GateName, Gate]) -> CheckResult:
    measures = {name: measure for name, gate in gates.items() if (measure := gate.measure())}
    checked = gates["memory"].cell.checked
    build, peak = checked.figures.build, measures.get("memory")
    if build and (peak or checked.ready.plan.environment.on_gpu):  # In place of the engine's estimate.
        build = build.replace(memory_bytes=round(peak.value) if peak else None)
    return result.replace(figures=result.figures.replace(gates=measures, build=build))


def _rebuild(context: RunContext, cell: TimedCell) -> None:
    try:
        cell.builds.append(context.builds.build(cell.checked.ready, len(cell.builds)).folder)
    except FailureError as error:
        cell.unbuildable = f"{cell.id.environment} could not be built again to rule out luck ({error})"
