"""Runs one release beside the good one, and says whether it has the fault that is being looked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from trtmatrix.checks.input_trials import materials_of
from trtmatrix.commands.bisect.search import State
from trtmatrix.config.gates import Budget, Gates
from trtmatrix.config.plan import gates_of, plan_cells
from trtmatrix.config.settings import Environment, Settings
from trtmatrix.core.cells import CellId
from trtmatrix.core.gates import GAUGES, as_cost, change
from trtmatrix.core.log import Progress
from trtmatrix.core.results import WRONG, Cell, Finding, GateName
from trtmatrix.pipeline import local
from trtmatrix.store.cache import Cache


class Fault(NamedTuple):
    cell: CellId
    kind: str
    gate: GateName | None = None

    def __str__(self) -> str:
        kind = f"{self.kind}, {self.gate}" if self.gate in ("p99", "throughput") else self.kind
        return f"{self.cell.model}/{self.cell.precision}/{self.cell.shape} ({kind})"


class Pair(NamedTuple):
    good: Cell
    tried: Cell

    @property
    def failing(self) -> dict[Fault, Finding]:
        found = [finding for finding in self.tried.findings if finding.severity == "fail"]
        return {Fault(self.tried.id, _kind(self.tried, each), each.gate): each for each in found}

    def cost(self, gate: GateName) -> float:
        """Over the good release's."""
        latency, measure = self.tried.latency, self.tried.gates.get(gate)
        if gate == "latency" and latency:
            return max(latency.ratio or 1, latency.end_to_end_ratio or 1)
        return (
            as_cost(gate, measure.value) / as_cost(gate, measure.baseline)
            if measure and measure.baseline
            else 1
        )


@dataclass(frozen=True)
class Judgement:
    state: State
    reason: str = ""
    faults: tuple[Fault, ...] = ()


@dataclass(frozen=True)
class Trials:
    """Each release runs under the bad environment's name, so that the waivers for that apply to all."""

    settings: Settings
    good: str
    bad: str
    cache: Cache
    progress: Progress

    def run(self, environment: Environment, cells: Sequence[CellId], gates: Gates) -> list[Pair]:
        common = {"baseline": self.good, "optional": False, "gates": gates}
        ends = {self.good: self.settings.environments[self.good], self.bad: environment}
        environments = {name: end.model_copy(update=common) for name, end in ends.items()}
        budgets = self.settings.budgets.model_copy(update={"explain": 0})
        settings = self.settings.model_copy(
            update={"environments": environments, "baseline": None, "budgets": budgets}
        )
        materials = materials_of(settings, self.cache, self.progress)
        both = plan_cells(settings, [cell._replace(environment=name) for cell in cells for name in ends])
        local.stage(materials, both)
        with TemporaryDirectory(prefix="trtmatrix-bisect-") as folder:
            measured = {cell.id: cell for cell in local.measure(materials, both, Path(folder)).cells}
        return [Pair(measured[cell._replace(environment=self.good)], measured[cell]) for cell in cells]

    def judge(self, environment: Environment, faults: dict[Fault, Pair]) -> Judgement:
        """Runs only the cells that show `faults` at the bad end."""
        cells = list(dict.fromkeys(fault.cell for fault in faults))
        pairs = self.run(environment, cells, self._gates(faults))
        shown = {
            fault: finding for pair in pairs for fault, finding in pair.failing.items() if fault in faults
        }
        if shown:
            return Judgement("bad", next(iter(shown.values())).message, tuple(shown))
        for pair in pairs:
            if doubt := _doubt(pair, {fault.gate for fault in faults if fault.cell == pair.tried.id}):
                return Judgement("unknown", doubt)
        gated = [(fault.gate, pair) for pair in pairs for fault in faults if fault.cell == pair.tried.id]
        figures = (
            f"{GAUGES[gate].title} {change(gate, pair.tried.gates[gate])}." for gate, pair in gated if gate
        )
        return Judgement("good", next(figures, ""))

    def _gates(self, faults: dict[Fault, Pair]) -> Gates:
        """Halfway between the ends: noise, or a small step on the way, is not the fault in question."""
        given = gates_of(self.settings, self.bad).limits
        limits: dict[str, object] = dict.fromkeys(GAUGES)
        for gate in {fault.gate for fault in faults if fault.gate}:
            middle = math.sqrt(min(pair.cost(gate) for fault, pair in faults.items() if fault.gate == gate))
            limit, share = given.get(gate, 0), 1 - 1 / middle if gate == "throughput" else middle - 1
            limits[gate] = limit if isinstance(limit, Budget) else max(limit, share)
        return Gates().model_copy(update=limits)


def _kind(cell: Cell, finding: Finding) -> str:
    """Failing to start, build, load or infer are different faults."""
    if finding.kind == "failed":
        return f"{cell.failure.stage if cell.failure else 'inference'} fails"
    return "wrong" if finding.kind in WRONG else finding.kind


def _doubt(pair: Pair, gates: set[GateName | None]) -> str | None:
    """Why the absence of these faults proves nothing."""
    cell = pair.tried
    if cell.status != "ok":
        return cell.reason or cell.status
    for gate in filter(None, gates):
        if gate not in cell.gates or cell.gates[gate].verdict != "pass":
            return cell.undecided or f"Its {gate} could not be judged."
    # A gate that is set for another cell's fault may be inconclusive, which says nothing about this one's.
    return next((c.reason for c in cell.checks if c.state == "missed" and c.name not in GAUGES), None)
