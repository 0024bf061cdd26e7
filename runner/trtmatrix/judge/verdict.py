"""Sets each cell against its baseline, applies the waivers, and gives the run's verdict.

A cell passes only if each of its required checks was made. Only a release or the model can make it fail.
"""

import math
from collections.abc import Sequence

from trtmatrix.config.gates import Budget
from trtmatrix.config.plan import CellPlan
from trtmatrix.core.check_result import failing_kinds
from trtmatrix.core.pairs import baseline_finder
from trtmatrix.core.results import Cell, Check, Finding, FindingKind, Verdict
from trtmatrix.judge.determinism import CALL_TO_CALL

_FAULTS: dict[FindingKind, str] = {
    "inaccurate": "was inaccurate",
    "non-finite": "gave NaN or infinity",
    "failed": "failed",
    "fallback": "fell back",
    "nondeterministic": "was not repeatable",
    "batch-dependent": "depended on the batch",
}
# A candidate that is this many times further off than its baseline has a fault of its own as well.
WORSE = 2
_FAR_WORSE = 10


def decide(cells: Sequence[Cell], plans: Sequence[CellPlan]) -> list[Cell]:
    """Turns what the cells of one model and shape have on their own into their part in the verdict."""
    baseline_of = baseline_finder(cells)
    answered = {base.id for cell in cells if cell.ran and (base := baseline_of(cell)) and not base.baseline}
    on_gpu = [cell for cell, plan in zip(cells, plans, strict=True) if plan.environment.on_gpu]
    decided = []
    for cell, plan in zip(cells, plans, strict=True):
        if baseline := baseline_of(cell):
            cell = cell.replace(
                findings=_against(cell, baseline), checks=_checks_beside(cell, baseline, plan)
            )
        findings = waived(cell.findings, plan)
        if cell.id in answered:  # The question is about the upgrade, and the candidate's findings answer it.
            findings = list(map(as_warning, findings))
        cell = cell.replace(findings=findings)
        peers = on_gpu if plan.environment.on_gpu else cells
        decided.append(cell.replace(undecided=_undecided(cell, peers, cell.id in answered)))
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


def _undecided(cell: Cell, peers: Sequence[Cell], only_baseline: bool) -> str | None:
    if cell.failure is None:
        return next((check.reason for check in cell.checks if check.state == "missed"), None)
    if cell.failure.cause == "unavailable":
        return cell.reason
    if cell.status == "failed" and cell.verdict != "fail" and not only_baseline:
        return f"Its failure is accepted, but nothing was learnt about it. {cell.reason}"
    # A missing precision is no failure. But a model that ran nowhere, or on no GPU, was not tested.
    if cell.failure.cause == "unsupported" and not any(peer.ran for peer in peers):
        return f"The model was not tested, since {cell.reason}."
    return None


def _cannot_run_it(baseline: Cell) -> bool:
    """By its own fault, and from the start. One that was lost later, or to the host, may be fine."""
    return baseline.status in ("failed", "unsupported") and _batches_run(baseline) < math.inf


def _batches_run(cell: Cell) -> float:
    executed = any((check.name, check.state) == ("execution", "made") for check in cell.checks)
    return math.inf if executed else cell.failing_batch or 0


def _checks_beside(cell: Cell, baseline: Cell, plan: CellPlan) -> list[Check]:
    """Without a baseline to the end, the comparisons with it either cannot exist or were missed."""
    if cell.failure or not baseline.failure:
        return cell.checks
    name = baseline.environment
    if _cannot_run_it(baseline):
        unmade = {"state": "not-applicable", "reason": f"{name} cannot run it"}
    else:
        what = "did not run" if baseline.status == "skipped" and not baseline.accuracy else "was lost"
        unmade = {"state": "missed", "reason": f"Its baseline {name} {what}: {baseline.reason}"}
    need_it = [
        "baseline",
        *(gate for gate, limit in plan.gates.limits.items() if not isinstance(limit, Budget)),
    ]
    return [check.replace(**unmade, count=0) if check.name in need_it else check for check in cell.checks]


def _against(cell: Cell, baseline: Cell) -> list[Finding]:
    if cell.failure and cell.failure.cause == "unsupported" and baseline.status == "ok":
        message = f"It runs in {baseline.environment}, but {cell.reason}."
        return [*cell.findings, Finding(kind="unsupported", severity="fail", message=message)]
    findings = cell.findings
    if _varies(cell) and not _varies(baseline) and baseline.status == "ok":
        findings = _with_lost_repeatability(findings, baseline)
    if fixed := _fixed(cell.replace(findings=findings), baseline):
        return [*findings, fixed]
    remark = f" It is also in the baseline, {baseline.environment}."
    return [
        finding.replace(also_in_baseline=True, message=finding.message + remark)
        if _is_shared(finding, cell, baseline)
        else finding
        for finding in findings
    ]


def _fixed(cell: Cell, baseline: Cell) -> Finding | None:
    cured = [text for kind, text in _FAULTS.items() if kind in failing_kinds(baseline.findings)]
    proven = any((check.name, check.state) == ("accuracy", "made") for check in cell.checks)
    if (
        cell.failure
        or failing_kinds(cell.findings) & _FAULTS.keys()
        or not (cured and proven and cell.accuracy)
    ):
        return None
    name, against = baseline.environment, cell.accuracy.against
    if _cannot_run_it(baseline):
        message = (
            f"It now runs, and passes, judged against {against}. Nothing was compared with {name}, which "
            f"cannot run it: {baseline.reason}"
        )
    elif baseline.failure:
        return None
    else:
        message = (
            f"Results change for the better: {name} {' and '.join(cured)}, and this release is right, "
            f"judged against {against}."
        )
    return Finding(kind="fixed", severity="warning", message=message)


def _is_shared(finding: Finding, cell: Cell, baseline: Cell) -> bool:
    """Whether the baseline fails in the same way, and about as badly."""
    if finding.severity != "fail" or finding.kind not in _FAULTS:
        return False
    if cell.failure and baseline.failure:
        earlier = _batches_run(cell) < _batches_run(baseline)
        if earlier or cell.failure.stage != baseline.failure.stage:
            return False
    if _extent(cell, finding) > _FAR_WORSE * _extent(baseline, finding) > 0:
        return False
    same = (finding.kind, finding.output, "fail")
    shared = any((other.kind, other.output, other.severity) == same for other in baseline.findings)
    ours, theirs = (_errors(each, finding) for each in (cell, baseline))
    return shared and all(error <= WORSE * theirs.get(name, 0) for name, error in ours.items())


def _extent(cell: Cell, finding: Finding) -> float:
    """How much is wrong, by a figure that scatters more than an error does."""
    if finding.kind in ("nondeterministic", "batch-dependent"):
        classes = (each for probe in cell.determinism.values() for each in probe.classes)
        return max((each.rel_l2 or 0 for each in classes), default=0)
    outputs = cell.accuracy.outputs if cell.accuracy else []
    return sum(out.non_finite or out.mean_rel or 0 for out in outputs if out.name == finding.output)


def _errors(cell: Cell, finding: Finding) -> dict[str, float]:
    """Of the finding's output, or else of the metrics that fail."""
    if not cell.accuracy:
        return {}
    if finding.kind == "inaccurate" and finding.output is None:
        return {each.name: each.reference - each.value for each in cell.accuracy.metrics if not each.passed}
    return {  # One that has another shape has no figure.
        out.name: next((size for size in (out.rel_l2, out.mismatches) if size is not None), math.inf)
        for out in cell.accuracy.outputs
        if out.name == finding.output
    }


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
