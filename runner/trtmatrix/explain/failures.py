"""Says which nodes are behind each failing cell, within a time budget."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from trtmatrix.checks.cuts.cutter import GraphCutter
from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.config.plan import plan_cells
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Settings
from trtmatrix.core.log import log
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import WRONG, Cell, Explanation, Failure, Finding
from trtmatrix.explain.culprit import NOT_FOUND, OUT_OF_TIME, Baseline, Culprit, find_culprit
from trtmatrix.explain.fp16 import explain_fp16
from trtmatrix.explain.slowdown import isolate_slowdown
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.deadline import Deadline, OutOfTimeError
from trtmatrix.runtime.jobs import make_ready
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.store.outputs import remove_outputs
from trtmatrix.store.runs import folder_name

_FAULTS = (*WRONG, "failed")


def explain_failures(
    context: RunContext, cells: Sequence[Cell], run_folder: Path, seconds: float, *, warnings: bool = False
) -> list[Cell]:
    """The cells with explanations and findings' nodes. `warnings` adds waived and baseline faults."""
    end, baseline_of = time.monotonic() + seconds, baseline_finder(cells)
    pending = [cell for cell in cells if seconds > 0 and traceable(context.settings, cell, warnings)]
    pending.sort(key=lambda cell: (cell.verdict != "fail", not _faults(cell.findings)))
    suspects: dict[str, list[Sequence[str]]] = defaultdict(list)
    explained = {}
    for cell in pending:
        # What one cell finds makes the next ones quick, so the first get most. None can take it all.
        deadline = Deadline.after((end - time.monotonic()) * (1 if cell is pending[-1] else 2 / 3))
        findings, steps = traceable(context.settings, cell, warnings), []
        try:
            remove_outputs(run_folder, f"repro/{folder_name(cell.id)}")
            with TrialSession(context, deadline) as session:
                for step in _trace(
                    session, cell, baseline_of(cell), findings, suspects[cell.model], run_folder
                ):
                    steps.append(step)
        except OutOfTimeError:
            steps.append(Culprit([OUT_OF_TIME]))
        except Exception as error:  # A verdict is worth more than its explanation.
            log.exception("%s: the search could not go on", cell.id)
            text = f"The search could not go on: {type(error).__name__}: {error}"
            text = without_values(text, context.settings.environments[cell.environment].env)
            steps.append(Culprit([Explanation(title=NOT_FOUND, text=text)]))
        nodes, faults = [node for step in steps for node in step.nodes], _faults(findings)
        if nodes and nodes not in suspects[cell.model]:
            suspects[cell.model].append(nodes)
        explained[cell.id] = cell.replace(
            findings=[each.replace(nodes=nodes) if each in faults else each for each in cell.findings],
            explanations=[*cell.explanations, *(each for step in steps for each in step.explanations)],
        )
    return [explained.get(cell.id, cell) for cell in cells]


def traceable(settings: Settings, cell: Cell, warnings: bool = True) -> list[Finding]:
    if settings.environments[cell.environment].backend in TENSORFLOW_BACKENDS:
        return []
    if cell.failure and cell.failure.cause == "memory":  # It runs out because of the whole model.
        return []
    if (
        cell.accuracy and cell.accuracy.corrected_at
    ):  # Its nodes are known, and a search would trust the reference.
        return []
    return [
        finding
        for finding in cell.findings
        if finding.severity in (("fail", "warning") if warnings else ("fail",))
        and (finding.kind in _FAULTS or (finding.kind == "slower" and finding.nodes))
    ]


def _faults(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.kind in _FAULTS]


def _trace(
    session: TrialSession,
    cell: Cell,
    base: Cell | None,
    findings: Sequence[Finding],
    suspects: Sequence[Sequence[str]],
    run_folder: Path,
) -> Iterator[Culprit]:
    """`suspects` holds the nodes that were found for the same model in other cells."""
    deadline = session.deadline
    deadline.seconds_left()
    ready = _ready(session.context, cell)
    if not (ready and ready.graph):  # It failed before there was a graph to run.
        return
    baseline, batch = _baseline(session.context, base, ready), ready.dataset.batches[cell.failing_batch or 0]
    cutter = GraphCutter(session, ready, ready.graph, batch)
    if _faults(findings):
        failure = _failure_of(cell)
        original, end = ready.model.graph if cell.precision == "fp16" and not failure else None, deadline.at
        if original:
            deadline.at -= deadline.seconds_left() / 2
        culprit = find_culprit(cutter, failure, baseline, suspects, run_folder)
        deadline.at = end
        yield culprit
        if original and not culprit.any_model:
            yield Culprit(explain_fp16(GraphCutter(session, ready, original, batch), culprit.nodes))
    slow = [name for finding in findings if finding.kind == "slower" for name in finding.nodes]
    if slow and baseline:
        cutter.dynamic = False
        yield Culprit(isolate_slowdown(cutter, slow, baseline.cell, run_folder))


def _failure_of(cell: Cell) -> Failure | None:
    """Runs of release 0.1 kept only its text."""
    if cell.status != "failed":
        return None
    return cell.failure or Failure(stage="inference", cause="error", text=str(cell.reason))


def _ready(context: RunContext, cell: Cell) -> ReadyCell | None:
    ready = make_ready(context, plan_cells(context.settings, [cell.id])[0])
    return None if isinstance(ready, Failure) else ready


def _baseline(context: RunContext, base: Cell | None, cell: ReadyCell) -> Baseline | None:
    """It gets the same cuts, so it builds by the same method wherever it has that one."""
    if not (base and base.ran and (other := _ready(context, base)) and other.graph):
        return None
    if cell.job.method in other.environment.description.precisions[cell.id.precision]:
        other = replace(other, job=replace(cell.job, options=other.job.options), graph=cell.graph)
    return Baseline(other, is_right=not _faults(base.findings))
