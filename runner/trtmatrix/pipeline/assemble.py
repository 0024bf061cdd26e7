"""Makes a cell's record from its plan and the results of its checks."""

from collections.abc import Sequence

from trtmatrix.config.plan import CellPlan
from trtmatrix.core.check_result import CheckResult, ended, figures_of, findings_of, missed
from trtmatrix.core.results import Cell, Failure


def assemble(plan: CellPlan, results: Sequence[CheckResult]) -> Cell:
    failure = next((result.failure for result in results if result.failure), None)
    findings = [finding for result in results for finding in result.findings]
    findings += findings_of(failure) if failure else []
    checks = {result.check.name: result.check for result in results}
    for name in plan.required:
        if name not in checks:
            checks[name] = missed(name, failure.text if failure else f"The {name} check was not made.").check
        elif checks[name].state == "made" and not checks[name].count:
            checks[name] = missed(name, f"The {name} check had nothing to go on.").check
    return Cell(
        **plan.id._asdict(),
        **{name: value for name, value in figures_of(results) if value is not None},
        baseline=plan.baseline,
        status=failure.status if failure else "ok",
        reason=failure.text if failure else None,
        failure=failure,
        checks=[checks[name] for name in plan.required],
        findings=findings,
    )


def not_run(plan: CellPlan, reason: str) -> Cell:
    failure = Failure(stage="start", cause="unavailable", text=reason)
    return assemble(plan, [ended("execution", failure)]).replace(undecided=reason)
