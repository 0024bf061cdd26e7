"""Sets each cell against its baseline, applies the waivers, and gives the run's verdict."""

from collections.abc import Sequence

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.check_result import failing_kinds
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Finding, FindingKind, Verdict
from trtmatrix.judge.determinism import CALL_TO_CALL

_FAULTS: dict[FindingKind, str] = {
    "inaccurate": "was inaccurate",
    "non-finite": "gave NaN or infinity",
    "failed": "failed",
    "fallback": "fell back",
    "nondeterministic": "was not repeatable",
    "batch-dependent": "depended on the batch",
}


def decide(cells: Sequence[Cell], plans: Sequence[CellPlan]) -> list[Cell]:
    """Turns what the cells of one model and shape have on their own into their part in the verdict."""
    baseline_of = baseline_finder(cells)
    answered = {base.id for cell in cells if cell.ran and (base := baseline_of(cell)) and not base.baseline}
    on_gpu = [cell for cell, plan in zip(cells, plans, strict=True) if plan.environment.on_gpu]
    decided = []
    for cell, plan in zip(cells, plans, strict=True):
        baseline = baseline_of(cell)
        findings = _against(cell, baseline) if baseline else cell.findings
        if cell.id in answered:  # The question is about the upgrade, and the candidate's findings answer it.
            findings = list(map(as_warning, findings))
        undecided = _undecided(cell, baseline, on_gpu if plan.environment.on_gpu else cells)
        decided.append(cell.replace(findings=waived(findings, plan), undecided=undecided))
    return decided


def waived(findings: Sequence[Finding], plan: CellPlan) -> list[Finding]:
    reasons = {waiver.kind: waiver.reason for waiver in reversed(plan.waivers)}
    return [
        as_warning(finding).replace(accepted=reasons[finding.kind]) if finding.kind in reasons else finding
        for finding in findings
    ]


def verdict_of(cells: Sequence[Cell]) -> Verdict:
    verdicts = {cell.verdict for cell in cells}
    if "fail" in verdicts:
        return "fail"
    ran = any(cell.status == "ok" for cell in cells)
    return "pass" if ran and "undecided" not in verdicts else "undecided"


def _undecided(cell: Cell, baseline: Cell | None, peers: Sequence[Cell]) -> str | None:
    if cell.failure is None:
        if baseline and baseline.status == "skipped":
            return f"Its baseline {baseline.environment} did not run: {baseline.reason}"
        return next((check.reason for check in cell.checks if check.state == "missed"), None)
    # A missing precision is no failure. But a model that ran nowhere, or on no GPU, was not tested.
    if cell.failure.cause == "unsupported" and not any(peer.ran for peer in peers):
        return f"The model was not tested, since {cell.reason}."
    return cell.reason if cell.failure.cause == "unavailable" else None


def _against(cell: Cell, baseline: Cell) -> list[Finding]:
    if cell.failure and cell.failure.cause == "unsupported" and baseline.status == "ok":
        message = f"It runs in {baseline.environment}, but {cell.reason}."
        return [*cell.findings, Finding(kind="unsupported", severity="fail", message=message)]
    findings = cell.findings
    if _varies(cell) and not _varies(baseline) and baseline.status == "ok":
        findings = _with_lost_repeatability(findings, baseline)
    faults = [kind for kind in _FAULTS if kind in failing_kinds(baseline.findings)]
    if faults and cell.status == "ok" and cell.accuracy and not failing_kinds(findings) & _FAULTS.keys():
        cured = " and ".join(_FAULTS[kind] for kind in faults)
        message = (
            f"Results change for the better: {baseline.environment} {cured}, "
            f"and this release is right, judged against {cell.accuracy.against}."
        )
        return [*findings, Finding(kind="fixed", severity="warning", message=message)]
    remark = f" It is also in the baseline, {baseline.environment}."
    return [
        finding.replace(also_in_baseline=True, message=finding.message + remark)
        if finding.severity == "fail" and finding.kind in faults
        else finding
        for finding in findings
    ]


def _with_lost_repeatability(findings: Sequence[Finding], baseline: Cell) -> list[Finding]:
    runs = sum(baseline.determinism[name].runs for name in CALL_TO_CALL if name in baseline.determinism)
    # The probes' findings are in the probes' order, so the first is the one from call to call.
    first = next(finding for finding in findings if finding.kind == "nondeterministic")
    message = f"{first.message} {baseline.environment} gave one result in {runs} runs."
    return [each.replace(severity="fail", message=message) if each is first else each for each in findings]


def _varies(cell: Cell) -> bool:
    return any(cell.determinism[name].distinct > 1 for name in CALL_TO_CALL if name in cell.determinism)


def as_warning(finding: Finding) -> Finding:
    return finding.replace(severity="warning") if finding.severity == "fail" else finding
