"""Runs one release beside the good one, and says whether it has the fault that is being looked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from trtmatrix.checks.input_trials import materials_of
from trtmatrix.commands.bisect.search import State
from trtmatrix.config.plan import gates_of, plan_cells
from trtmatrix.config.settings import Environment, Gates, Settings
from trtmatrix.core.cells import CellId
from trtmatrix.core.log import Progress
from trtmatrix.core.results import WRONG, Cell, Finding
from trtmatrix.pipeline import local
from trtmatrix.store.cache import Cache

SLOWER = "slower"


class Fault(NamedTuple):
    cell: CellId
    kind: str

    def __str__(self) -> str:
        return f"{self.cell.model}/{self.cell.precision}/{self.cell.shape} ({self.kind})"


class Pair(NamedTuple):
    good: Cell
    tried: Cell

    @property
    def failing(self) -> dict[Fault, Finding]:
        found = [finding for finding in self.tried.findings if finding.severity == "fail"]
        return {Fault(self.tried.id, _kind(self.tried, finding)): finding for finding in found}

    @property
    def slowdown(self) -> float:
        latency = self.tried.latency
        return max(latency.ratio or 1, latency.end_to_end_ratio or 1) if latency else 1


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

    def run(self, environment: Environment, cells: Sequence[CellId], allowance: float | None) -> list[Pair]:
        common = {"baseline": self.good, "optional": False, "gates": Gates(latency=allowance)}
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
        pairs = self.run(environment, cells, self._threshold(faults))
        shown = {
            fault: finding for pair in pairs for fault, finding in pair.failing.items() if fault in faults
        }
        if shown:
            return Judgement("bad", next(iter(shown.values())).message, tuple(shown))
        for pair in pairs:
            if doubt := _doubt(pair, {fault.kind for fault in faults if fault.cell == pair.tried.id}):
                return Judgement("unknown", doubt)
        slow = [pair.slowdown for pair in pairs if Fault(pair.tried.id, SLOWER) in faults]
        return Judgement("good", f"Takes {max(slow):.2f}× the time of {self.good}." if slow else "")

    def _threshold(self, faults: dict[Fault, Pair]) -> float | None:
        """Halfway between the ends: noise, or a small step on the way, is not the slowdown in question."""
        ratios = [pair.slowdown for fault, pair in faults.items() if fault.kind == SLOWER]
        allowance = gates_of(self.settings, self.bad).latency or 0
        return max(allowance, math.sqrt(min(ratios)) - 1) if ratios else None


def _kind(cell: Cell, finding: Finding) -> str:
    """Failing to start, build, load or infer are different faults."""
    if finding.kind == "failed":
        return f"{cell.failure.stage if cell.failure else 'inference'} fails"
    return "wrong" if finding.kind in WRONG else finding.kind


def _doubt(pair: Pair, kinds: set[str]) -> str | None:
    """Why the absence of these faults proves nothing."""
    cell = pair.tried
    if cell.status != "ok":
        return cell.reason or cell.status
    if SLOWER in kinds and not (cell.latency and cell.latency.verdict in ("same", "faster")):
        return cell.undecided or "Its latency could not be judged."
    # Timing a cell that is here for another fault may be inconclusive, which says nothing about that fault.
    return next((c.reason for c in cell.checks if c.state == "missed" and c.name != "latency"), None)
