"""Makes a cell's record from its plan and the results of its checks."""

from collections.abc import Sequence

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.check_result import CheckResult, ended, figures_of
from trtmatrix.core.results import Cell, Check, Failure, Finding


def assemble(plan: CellPlan, results: Sequence[CheckResult]) -> Cell:
    failure = next((result.failure for result in results if result.failure), None)
    findings = [finding for result in results for finding in result.findings]
    if failure and failure.status == "failed":
        kind = "fallback" if failure.cause == "fallback" else "failed"
        findings.append(Finding(kind=kind, severity="fail", message=failure.text))
    checks = {result.check.name: result.check for result in results}
    unmade = failure.text if failure else "It was not made."
    return Cell(
        **plan.id._asdict(),
        **{name: value for name, value in figures_of(results) if value is not None},
        baseline=plan.baseline,
        status=failure.status if failure else "ok",
        reason=failure.text if failure else None,
        failure=failure,
        checks=[
            checks.get(name) or Check(name=name, state="missed", reason=unmade) for name in plan.required
        ],
        findings=findings,
    )


def not_run(plan: CellPlan, reason: str) -> Cell:
    failure = Failure(stage="start", cause="unavailable", text=reason)
    return assemble(plan, [ended("execution", failure)]).replace(undecided=reason)
