"""The run's matrix with the cures that have been verified so far, and its cells as they then stand."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from trtmatrix.config.plan import CellPlan, plan_cells, with_baselines
from trtmatrix.config.settings import Override, Settings
from trtmatrix.core.cells import CellId
from trtmatrix.core.results import Cell, Finding, FindingKind
from trtmatrix.runtime.deadline import Deadline

Change = dict[str, Any]
"""An entry of an environment's `overrides:`, without the keys that say which cells it is for."""
Retrial = Callable[[Sequence[CellPlan], CellId, Deadline], list[Cell]]
"""Makes every check of a run on some cells, for the sake of one."""


def is_conversion_loss(cell: Cell, finding: Finding) -> bool:
    """Quantizing is meant to lose something. A 16-bit type is not."""
    return finding.kind == "conversion-loss" and cell.precision in ("fp16", "bf16")


def ailments_of(cell: Cell) -> set[FindingKind]:
    """A step in the history is none: no single run could show that it is gone."""
    return {
        finding.kind
        for finding in cell.findings
        if finding.severity == "fail" or (is_conversion_loss(cell, finding) and not finding.accepted)
    } - {"history-step"}


class CuredMatrix:
    def __init__(self, settings: Settings, cells: Sequence[Cell], retrial: Retrial) -> None:
        self._settings, self._retrial = settings, retrial
        self.cells = {cell.id: cell for cell in cells}
        self.overrides: dict[str, list[Change]] = defaultdict(list)
        """What the cures add, by environment."""
        self.known: dict[tuple[str, str], list[Change]] = defaultdict(list)
        """What has cured a model at a precision, in any environment."""

    def ailments(self, cell: CellId) -> set[FindingKind]:
        return ailments_of(self.cells[cell])

    def baselines_first(self, cells: Sequence[Cell]) -> list[Cell]:
        return sorted(cells, key=lambda cell: len(with_baselines(self._settings, [cell.id])))

    def scoped(self, cell: CellId, changes: Sequence[Change]) -> list[Change]:
        """For this cell and no other."""
        shape = {"shape": cell.shape} if self._settings.models[cell.model].shapes else {}
        return [{"model": cell.model, "precision": cell.precision, **shape, **change} for change in changes]

    def plan(self, cell: CellId, changes: Sequence[Change]) -> CellPlan:
        return plan_cells(self._with(cell, changes), [cell])[0]

    def verify(self, cell: CellId, changes: Sequence[Change], deadline: Deadline) -> dict[CellId, Cell]:
        """The cell with these changes, and those that are compared with it."""
        settings = self._with(cell, changes)
        compared = [
            other.id
            for other in self.cells.values()
            if other.ran and other.baseline and other.id._replace(environment=other.baseline) == cell
        ]
        plans = plan_cells(settings, with_baselines(settings, [cell, *compared]))
        return {c.id: c for c in self._retrial(plans, cell, deadline) if c.id in (cell, *compared)}

    def adopt(self, cell: CellId, changes: Sequence[Change], verified: dict[CellId, Cell]) -> None:
        self._settings = self._with(cell, changes)
        self.overrides[cell.environment] += self.scoped(cell, changes)
        self.known[cell.model, cell.precision] += changes
        self.cells |= verified

    def _with(self, cell: CellId, changes: Sequence[Change]) -> Settings:
        environments = dict(self._settings.environments)
        added = map(Override.model_validate, self.scoped(cell, changes))
        overrides = (*environments[cell.environment].overrides, *added)
        environments[cell.environment] = environments[cell.environment].model_copy(
            update={"overrides": overrides}
        )
        return self._settings.model_copy(update={"environments": environments})
