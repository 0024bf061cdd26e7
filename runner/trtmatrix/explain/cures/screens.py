"""Quick trials that spare a hopeless change a whole run: in a warm worker, and on the cut-out if possible."""

from abc import ABC, abstractmethod
from contextlib import suppress

from trtmatrix.checks.accuracy.expectation import expectation_of
from trtmatrix.checks.cuts.cutter import Cut
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.checks.cuts.trial import Outcome, execute, judged
from trtmatrix.checks.timing.turns import quick_medians
from trtmatrix.core import words
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import WRONG, Cell
from trtmatrix.explain.cures.matrix import ailments_of
from trtmatrix.explain.leads import Isolated, Leads, SlowCut
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.worker import tensors

_REPEATS, _REPEAT_SECONDS = 50, 1


class Screen(ABC):
    def __init__(self, session: TrialSession, cell: ReadyCell, record: Cell) -> None:
        self._session, self._cell, self._record = session, cell, record

    def objection(self, changed: ReadyCell) -> str | None:
        """Why `changed` is not worth a run."""
        try:
            return self._objection(changed)
        except FailureError as error:
            return str(error)

    @abstractmethod
    def _objection(self, changed: ReadyCell) -> str | None: ...

    def _cut_for(self, changed: ReadyCell, part: Isolated | None) -> Cut | None:
        """None for a change of types, which the cut-out has built in."""
        cell = self._cell
        if not part or (changed.plan.model, changed.job.method) != (cell.plan.model, cell.job.method):
            return None
        exposed = changed.plan.environment.build.extra_outputs
        if exposed == cell.plan.environment.build.extra_outputs:
            return part.cut
        return part.cutter.cut(part.cutter.piece(part.steps, exposed))


class _Results(Screen):
    def __init__(self, session: TrialSession, cell: ReadyCell, record: Cell, part: Isolated | None) -> None:
        super().__init__(session, cell, record)
        self._part = part

    def _objection(self, changed: ReadyCell) -> str | None:
        session = self._session
        if cut := self._cut_for(changed, self._part):
            outcome = judged(session, changed, cut, execute(session, changed, cut))
            return None if outcome.passed else f"The cut-out still fails: {outcome}"
        batch, folder = changed.dataset.batches[self._record.failing_batch or 0], session.folder()
        checker = expectation_of(session.context, changed).checker
        session.run(changed, changed.job, batch.inputs, folder / "outputs")
        with suppress(NoReferenceError):
            if faults := checker.judge(batch, tensors.mapped(folder / "outputs"))[0]:
                return str(Outcome(faults=faults))
        if "nondeterministic" in ailments_of(self._record):
            runs = session.runner(changed).repeat(
                batch.inputs, folder, checker.ignored, _REPEATS, _REPEAT_SECONDS
            )
            if len(set(runs)) > 1:
                return f"It gives {len(set(runs))} results in {len(runs)} calls."
        return None


class _Speed(Screen):
    """A change is worth a run if it wins back half of the loss, or enough."""

    def __init__(self, session: TrialSession, cell: ReadyCell, record: Cell, part: SlowCut | None) -> None:
        super().__init__(session, cell, record)
        self._part = part

    def _objection(self, changed: ReadyCell) -> str | None:
        session, part, latency = self._session, self._part, self._record.latency
        assert latency and latency.ratio and latency.allowance is not None
        if part and (cut := self._cut_for(changed, part)):
            other, inputs = session.runner(part.baseline), cut.batch.inputs
            if not other.job:
                execute(session, part.baseline, part.cut)
            if error := execute(session, changed, cut).error:
                return error
            before, other_is, subject = part.ratio, 1.0, "The cut-out"
        else:
            other, inputs = session.loaded(self._cell, number=1), changed.sample
            session.run(changed, changed.job, inputs, session.folder())
            before, other_is, subject = latency.ratio, latency.ratio, "It"
        ms, other_ms = quick_medians([session.runner(changed), other], changed.plan.environment, inputs)
        ratio = ms / other_ms * other_is
        if ratio <= max(before**0.5, 1 + latency.allowance):
            return None
        return f"{subject} takes {words.change(ratio)} against {self._record.baseline} in a quick timing."


def screen_for(session: TrialSession, cell: ReadyCell, record: Cell, leads: Leads) -> Screen | None:
    """None where no quick trial shows the fault, so that passing one would mean nothing."""
    ailments, latency = ailments_of(record), record.latency
    if ailments & {*WRONG, "failed", "nondeterministic"}:
        screen = _Results(session, cell, record, leads.failing)
        if leads.failing:
            return screen
        if record.status == "ok":
            with suppress(FailureError):
                session.loaded(cell)
        return screen if screen.objection(cell) else None
    if "slower" in ailments and latency and latency.ratio and latency.allowance is not None:
        return _Speed(session, cell, record, leads.slow) if latency.ratio > 1 + latency.allowance else None
    return None
