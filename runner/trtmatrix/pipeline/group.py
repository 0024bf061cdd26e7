"""The cells of one model and shape. They are compared with each other, and finish together."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from trtmatrix.checks.accuracy.baseline import check_against_baseline
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.rejected_inputs import rejected_inputs
from trtmatrix.checks.second_opinion import settle_disputes
from trtmatrix.config.plan import CellPlan
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult, ended
from trtmatrix.core.grouping import grouped
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Conditions, Failure, Record
from trtmatrix.core.threads import once, side_by_side
from trtmatrix.judge.verdict import as_warning, decide
from trtmatrix.pipeline.assemble import assemble, not_run
from trtmatrix.pipeline.cell import key_of, run_cell
from trtmatrix.pipeline.journal import Journal
from trtmatrix.pipeline.logs import with_files
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.jobs import make_ready
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.cache import digest

INTERRUPTED = "The run was interrupted. --resume completes it."


class Finished(Record):
    cells: list[Cell]
    conditions: list[Conditions]


class Group:
    def __init__(self, context: RunContext, plans: Sequence[CellPlan], run_folder: Path) -> None:
        self._context, self._run_folder = context, run_folder
        self._plans = {plan.id: plan for plan in plans}
        self._journal = Journal(run_folder / "progress" / digest(list(self._plans)), Finished)
        self._results: dict[CellId, Sequence[CheckResult]] = {}
        self.to_time: list[CheckedCell] = []
        self.finished: Finished | None = None

    def check(self) -> None:
        """Everything but timing. Any number of groups may do this at once."""
        if self._journal.path.exists():
            self.finished = self._journal.read(self._key())
        if self.finished:
            for cell in self._plans:
                self._context.board.finish(cell)
        else:
            running = [cell for cell in side_by_side(self._run, self._plans) if cell]
            self._spare_releases_the_blame_for_inputs()
            self.to_time = _compared(self._context, running)
            self._results |= {cell.id: cell.results for cell in self.to_time}

    def finish(self, timed: Mapping[CellId, Sequence[CheckResult]], conditions: list[Conditions]) -> None:
        context, plans = self._context, list(self._plans.values())
        cells = decide(
            [assemble(plan, [*self._results[plan.id], *timed.get(plan.id, ())]) for plan in plans], plans
        )
        cells = [
            with_files(cell, context.scratch_of(cell.id), self._run_folder, plan.environment.env)
            for cell, plan in zip(cells, plans, strict=True)
        ]
        self.finished = Finished(cells=cells, conditions=conditions)
        self._journal.keep(self._key(), self.finished, cells)
        if not any(cell.undecided for cell in cells):
            for cell in cells:
                shutil.rmtree(context.scratch_of(cell.id), ignore_errors=True)

    def cells(self) -> list[Cell]:
        """Before the group has finished, what is known so far: its findings decide nothing yet."""
        return self.finished.cells if self.finished else list(map(self._so_far, self._plans.values()))

    def _so_far(self, plan: CellPlan) -> Cell:
        if plan.id not in self._results:
            return not_run(plan, INTERRUPTED)
        cell = assemble(plan, self._results[plan.id])
        if cell.failure and cell.failure.cause == "unavailable":  # Perhaps by the interruption itself.
            return not_run(plan, INTERRUPTED)
        return cell.replace(findings=list(map(as_warning, cell.findings)), undecided=INTERRUPTED)

    @once
    def _ready(self, cell: CellId) -> ReadyCell | Failure:
        return make_ready(self._context, self._plans[cell])

    def _run(self, cell: CellId) -> CheckedCell | None:
        ready = self._ready(cell)
        outcome = (
            (ended("execution", ready),) if isinstance(ready, Failure) else run_cell(self._context, ready)
        )
        self._results[cell] = results = outcome if isinstance(outcome, tuple) else outcome.results
        status = assemble(self._plans[cell], results).status
        self._context.board.finish(cell, None if status == "skipped" else status)
        return None if isinstance(outcome, tuple) else outcome

    def _spare_releases_the_blame_for_inputs(self) -> None:
        ready = [cell for cell in map(self._ready, self._plans) if isinstance(cell, ReadyCell)]
        tried = [(cell, self._results[cell.id][0]) for cell in ready]
        if failure := rejected_inputs(self._context, tried):
            for cell, result in tried:
                if result.failure and result.failure.status == "failed":
                    self._results[cell.id] = (ended("execution", failure),)

    def _key(self) -> str:
        cells = side_by_side(self._ready, self._plans)
        keys = [cell.text if isinstance(cell, Failure) else key_of(cell) for cell in cells]
        limits = [(plan.gates, plan.waivers) for plan in self._plans.values()]
        return digest(keys, limits, self._context.settings.budgets)


def _compared(context: RunContext, cells: Sequence[CheckedCell]) -> list[CheckedCell]:
    by_precision = grouped(cells, lambda cell: cell.id.precision).values()
    settled = [cell for alike in by_precision for cell in settle_disputes(context, alike, cells)]
    baseline_of = baseline_finder(settled)

    def with_baseline(cell: CheckedCell) -> CheckedCell:
        baseline = baseline_of(cell)
        return cell.adding(check_against_baseline(cell, baseline)) if baseline else cell

    return side_by_side(with_baseline, settled)
