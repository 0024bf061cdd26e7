"""Traces one cell's findings to nodes, by the cheapest means first."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.config.plan import plan_cells
from trtmatrix.core.cells import Method
from trtmatrix.core.results import WRONG, Cell, Failure, Finding
from trtmatrix.explain.culprit import Baseline, find_culprit
from trtmatrix.explain.fp32_nodes import Nodes, OnReference, OnRuntime, takes_keep_fp32
from trtmatrix.explain.leads import Leads
from trtmatrix.explain.overflow import beyond_range, explain_range, first_to_overflow
from trtmatrix.explain.slowdown import bundle_whole_model, isolate_slowdown
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.jobs import make_ready
from trtmatrix.runtime.ready import ReadyCell

FAULTS = (*WRONG, "failed")
Verifier = Callable[[Nodes], Method | None]
"""Tries nodes in FP32, and gives the method by which they mend the results."""


def faults_among(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.kind in FAULTS]


def ready_cell(context: RunContext, cell: Cell) -> ReadyCell | None:
    ready = make_ready(context, plan_cells(context.settings, [cell.id])[0])
    return None if isinstance(ready, Failure) else ready


@dataclass(frozen=True)
class Trace:
    """Its methods add what they find to `leads`."""

    session: TrialSession
    cell: Cell
    ready: ReadyCell
    base: Cell | None
    run_folder: Path
    leads: Leads

    def follow(
        self,
        findings: Sequence[Finding],
        suspects: Sequence[Sequence[str]],
        verifies: Verifier | None,
    ) -> None:
        """`suspects` are from the model's other cells. `verifies` takes a whole run."""
        if not (findings and self.ready.graph):
            return
        faulty, lossy = bool(faults_among(findings)), any(f.kind == "conversion-loss" for f in findings)
        if self.cell.status == "ok" and self.cell.precision in ("fp16", "bf16") and (faulty or lossy):
            self._lost_precision(faulty, suspects, verifies)
        elif faulty:
            self._culprit(suspects)
        slow = [name for finding in findings if finding.kind == "slower" for name in finding.nodes]
        if slow and (baseline := self._baseline()):
            isolate_slowdown(self._cutter(), slow, baseline.cell, self.run_folder, self.leads)

    def bundle_for_vendor(self) -> str | None:
        bundles = [each.bundle for each in self.leads.explanations if each.bundle]
        slower = [finding.message for finding in self.cell.findings if finding.kind == "slower"]
        if bundles and (self.leads.failing or self.leads.slow):
            return bundles[0]
        if slower and self.ready.graph and (baseline := self._baseline()):
            return bundle_whole_model(self._cutter(), baseline.cell, slower[0], self.run_folder)
        return None

    def _lost_precision(
        self, faulty: bool, suspects: Sequence[Sequence[str]], verifies: Verifier | None
    ) -> None:
        """An overflow is guessed on the reference. Where the guess holds, nothing needs to be cut out."""
        leads, cutter, deadline = self.leads, self._cutter(as_given=True), self.session.deadline
        real, applies = OnRuntime(cutter), takes_keep_fp32(self.ready)
        peaks: dict[str, float] = {}
        guess: Nodes = ()
        with suppress(NoReferenceError):
            peaks = beyond_range(cutter, cutter.batch) if self.cell.precision == "fp16" else {}
            leads.explanations += [explain_range(peaks, cutter.batch)] if peaks else []
            guess = (
                OnReference(cutter).guess(peaks, any_nodes=not faulty)
                if applies and not self.ready.plan.file
                else ()
            )
        try:
            if guess and (method := (verifies or real.confirms)(guess)):
                real.best, real.settled, real.method = guess, True, method
                leads.nodes = first_to_overflow(cutter.index, peaks, guess)
            elif faulty:
                with deadline.halved():
                    self._culprit(suspects)
                if applies and not (leads.any_model or leads.beyond_settings):
                    with suppress(NoReferenceError):
                        real.find(peaks, leads.nodes)
            if real.settled and not verifies:
                real.time()
        finally:
            leads.keep_fp32 = real.best
            leads.explanations += real.explanations()

    def _culprit(self, suspects: Sequence[Sequence[str]]) -> None:
        cell, failure = self.cell, None
        if cell.status == "failed":  # Runs of release 0.1 kept only its text.
            failure = cell.failure or Failure(stage="inference", cause="error", text=str(cell.reason))
        find_culprit(self._cutter(), failure, self._baseline(), suspects, self.run_folder, self.leads)

    def _cutter(self, *, as_given: bool = False) -> GraphCutter:
        ready = self.ready
        graph = ready.model.graph if as_given and not ready.plan.file else ready.graph
        assert graph
        return GraphCutter(self.session, ready, graph, ready.dataset.batches[self.cell.failing_batch or 0])

    def _baseline(self) -> Baseline | None:
        """It gets the same cuts, so it builds by the same method wherever it has that one."""
        base, cell = self.base, self.ready
        if not (base and base.ran and (other := ready_cell(self.session.context, base)) and other.graph):
            return None
        if cell.job.method in other.environment.description.precisions[cell.id.precision]:
            other = replace(other, job=replace(cell.job, options=other.job.options), graph=cell.graph)
        return Baseline(other, is_right=not faults_among(base.findings))
