"""Says which nodes are behind each failing cell, and has it cured, within a time budget."""

import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from trtmatrix.checks.cuts.session import TrialSession
from trtmatrix.config.settings import TENSORFLOW_BACKENDS, Settings
from trtmatrix.core.log import log
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.redaction import without_values
from trtmatrix.core.results import Cell, Cure, Explanation, Finding
from trtmatrix.explain.culprit import NOT_FOUND, OUT_OF_TIME
from trtmatrix.explain.cures.account import account_of
from trtmatrix.explain.cures.matrix import CuredMatrix, ailments_of, is_conversion_loss
from trtmatrix.explain.cures.search import CureSearch
from trtmatrix.explain.leads import Leads
from trtmatrix.explain.trace import FAULTS, Trace, faults_among, ready_cell
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.deadline import Deadline, OutOfTimeError
from trtmatrix.store.outputs import remove_outputs
from trtmatrix.store.runs import folder_name


def explain_failures(
    context: RunContext,
    cells: Sequence[Cell],
    run_folder: Path,
    seconds: float,
    cured: CuredMatrix | None = None,
) -> list[Cell]:
    """The cells with explanations and findings' nodes. With `cured`, also for warnings, and with cures."""
    end, baseline_of = time.monotonic() + seconds, baseline_finder(cells)
    suspects: dict[str, list[Sequence[str]]] = defaultdict(list)
    explained = {}

    def findings_of(cell: Cell) -> list[Finding]:
        return traceable(context.settings, cell, warnings=cured is not None)

    def is_due(cell: Cell) -> bool:
        return seconds > 0 and bool(findings_of(cell) or (cured and cured.ailments(cell.id)))

    # A cure changes what later cells are compared with, so baselines get theirs first.
    order = sorted(cells, key=lambda cell: (cell.verdict != "fail", not faults_among(cell.findings)))
    for position, cell in enumerate(order := cured.baselines_first(order) if cured else order):
        if not is_due(cell):
            continue
        # What one cell finds makes the next ones quick, so the first get most. None can take it all.
        share = 2 / 3 if any(map(is_due, order[position + 1 :])) else 1
        findings, leads, known = findings_of(cell), Leads(), suspects[cell.model]
        with TrialSession(context, Deadline.after((end - time.monotonic()) * share)) as session:
            cure = _examine(session, cell, baseline_of(cell), findings, known, run_folder, leads, cured)
        if leads.nodes and leads.nodes not in known:
            known.append(leads.nodes)
        faults = faults_among(findings)
        explained[cell.id] = cell.replace(
            findings=[each.replace(nodes=leads.nodes) if each in faults else each for each in cell.findings],
            explanations=[*cell.explanations, *leads.explanations],
            cure=cure,
        )
    return [explained.get(cell.id, cell) for cell in cells]


def traceable(settings: Settings, cell: Cell, warnings: bool = True) -> list[Finding]:
    if settings.environments[cell.environment].backend in TENSORFLOW_BACKENDS:
        return []
    if cell.failure and cell.failure.cause == "memory":  # It runs out because of the whole model.
        return []
    if cell.accuracy and cell.accuracy.corrected_at:  # A search would trust the reference.
        return []
    return [
        finding
        for finding in cell.findings
        if finding.severity in (("fail", "warning") if warnings else ("fail",))
        and (
            finding.kind in FAULTS
            or (finding.kind == "slower" and finding.nodes)
            or is_conversion_loss(cell, finding)
        )
    ]


def _examine(
    session: TrialSession,
    cell: Cell,
    base: Cell | None,
    findings: Sequence[Finding],
    suspects: Sequence[Sequence[str]],
    run_folder: Path,
    leads: Leads,
    cured: CuredMatrix | None,
) -> Cure | None:
    search = CureSearch(cured, session, cell.id) if cured and cured.ailments(cell.id) else None
    bundle = stopped = None
    try:
        remove_outputs(run_folder, f"repro/{folder_name(cell.id)}")
        session.deadline.seconds_left()
        if ready := ready_cell(session.context, cell):  # Or it failed before there was anything to run.
            trace = Trace(session, cell, ready, base, run_folder, leads)
            trace.follow(findings, suspects, search.verifies_in_fp32 if search else None)
            findings = []
            if search and not search.find(ready, leads):
                bundle = trace.bundle_for_vendor()
    except OutOfTimeError:
        stopped = "The time ran out: a larger --budget would try more."
        told = any(each.bundle or each.snippet or each == OUT_OF_TIME for each in leads.explanations)
        leads.explanations += [OUT_OF_TIME] if findings and not told else []
    except Exception as error:  # A verdict is worth more than its explanation.
        log.exception("%s: the search could not go on", cell.id)
        text = f"The search could not go on: {type(error).__name__}: {error}"
        stopped = without_values(text, session.context.settings.environments[cell.environment].env)
        leads.explanations += [Explanation(title=NOT_FOUND, text=stopped)] if findings else []
    if not search:
        return None
    cure = account_of(search, stopped or leads.beyond_settings, bundle)
    if not ailments_of(cell):
        return cure.replace(text=f"It fails once {cell.baseline} is cured. {cure.text}")
    return cure
