"""Tries what one cell's fault suggests, until a run with one of the changes passes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.checks.timing.turns import quick_medians
from trtmatrix.core.cells import CellId, Method
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import WRONG, Cell, Failure
from trtmatrix.explain.cures.candidates import Candidates
from trtmatrix.explain.cures.matrix import Change, CuredMatrix, ailments_of
from trtmatrix.explain.cures.screens import screen_for
from trtmatrix.explain.leads import Leads
from trtmatrix.runtime.jobs import make_ready
from trtmatrix.runtime.ready import ReadyCell

Changes = tuple[Change, ...]
_OF_RESULTS = {*WRONG, "failed", "fallback", "nondeterministic", "batch-dependent", "conversion-loss"}


@dataclass(frozen=True)
class Verified:
    changes: Changes
    cell: Cell
    """As a run with them found it."""


class CureSearch:
    """What it has found holds whenever the time runs out."""

    def __init__(self, matrix: CuredMatrix, session: TrialSession, cell: CellId) -> None:
        self.matrix, self.record, self._session = matrix, matrix.cells[cell], session
        self.tried: list[tuple[Changes, str]] = []
        self.cure: Verified | None = None
        self.partial: list[Verified] = []
        """These mend the results, and fail a gate."""
        self.cost: float | None = None
        self.is_elusive = False
        """A run without any change did not show the fault."""

    def verifies_in_fp32(self, nodes: Sequence[str]) -> Method | None:
        """The method with which the results are right with these nodes in FP32, if any."""
        changes: Changes = ({"keep_fp32": list(nodes)},)
        cell = self._verify(changes)
        # A builder may fuse a constrained layer with the next, and find no kernel. Casts keep them apart.
        if cell.status == "failed" and self.record.method == "flags":
            self._verify((*changes, {"method": "graph"}))
        return self.best.cell.method if self.cure or self.partial else None

    def find(self, cell: ReadyCell, leads: Leads) -> bool:
        """Whether there is a cure."""
        # What mends an overflow in its place could only be the luck of a build.
        if not (self.cure or self.partial or leads.beyond_settings):
            self._search((), cell, self.record, leads)
        if not self.cure and self.partial and (ready := self._ready(self.best.changes)):
            self._search(self.best.changes, ready, self.best.cell, Leads())
        if (
            (self.cure or self.partial)
            and self.record.status == "ok"
            and (ready := self._ready(self.best.changes))
        ):
            with suppress(FailureError):
                runners = [self._session.loaded(ready), self._session.loaded(cell, number=1)]
                changed, plain = quick_medians(runners, cell.plan.environment, cell.sample)
                self.cost = changed / plain
        return self.cure is not None

    @property
    def best(self) -> Verified:
        return self.cure or min(
            self.partial, key=lambda each: (each.cell.latency and each.cell.latency.ratio) or 1
        )

    def _search(self, earlier: Changes, cell: ReadyCell, record: Cell, leads: Leads) -> None:
        """For one more change on top of `earlier`, with which the cell is `record`."""
        known, session = self.matrix.known[cell.id.model, cell.id.precision], self._session
        if not (candidates := Candidates(cell, record, leads, known)).kinds:
            return
        screen = screen_for(session, cell, record, leads)
        if not (screen or earlier) and not ailments_of(self._run(())[cell.id]) & ailments_of(record):
            self.is_elusive = True
            return
        objections: dict[str, str | None] = {}

        def objection(change: Change) -> str | None:
            """Empty for a change that this runtime does not have, or that is in effect already."""
            if (key := repr(change)) not in objections:
                changed = self._ready((*earlier, change))
                if not changed or changed.job == cell.job or len(changed.findings) > len(cell.findings):
                    objections[key] = ""
                else:
                    session.context.progress(f"{cell.id}: trying {', '.join(change.get('build', change))}")
                    objections[key] = screen.objection(changed) if screen else None
            return objections[key]

        for change in candidates.cheapest_first(
            (lambda change: objection(change) is None) if screen else None
        ):
            changes = (*earlier, change)
            if any(changes == tried for tried, _ in self.tried):
                continue
            if reason := objection(change):
                self.tried.append((changes, reason))
            elif reason is None:
                self._verify(changes)
                if self.cure:
                    return

    def _verify(self, changes: Changes) -> Cell:
        cells = self._run(changes)
        cell, before = cells[self.record.id], ailments_of(self.record)
        left, missed = ailments_of(cell), {check.name for check in cell.checks if check.state == "missed"}
        # Noise in the timing takes nothing from a proof that the results are right.
        if cell.status == "ok" and not left and missed <= ({"latency"} if before <= _OF_RESULTS else set()):
            self.cure = Verified(changes, cell)
            self.matrix.adopt(cell.id, changes, cells)
            return cell
        if cell.status == "ok" and before & _OF_RESULTS and not left & _OF_RESULTS and left:
            self.partial.append(Verified(changes, cell))
        reasons = [finding.message for finding in cell.findings if finding.kind in left]
        self.tried.append((changes, f"In a run: {next(iter(reasons), cell.undecided or cell.reason)}"))
        return cell

    def _run(self, changes: Changes) -> dict[CellId, Cell]:
        self._session.leave_the_device()
        return self.matrix.verify(self.record.id, changes, self._session.deadline)

    def _ready(self, changes: Changes) -> ReadyCell | None:
        self._session.deadline.seconds_left()
        ready = make_ready(self._session.context, self.matrix.plan(self.record.id, changes))
        return None if isinstance(ready, Failure) else ready
