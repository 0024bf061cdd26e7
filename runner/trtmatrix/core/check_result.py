"""What a check hands back. A cell's record is assembled from these, and `--resume` stores them."""

from collections.abc import Iterable

from trtmatrix.core.cells import Method
from trtmatrix.core.results import (
    Accuracy,
    Audit,
    Build,
    Check,
    CheckName,
    Failure,
    Finding,
    FindingKind,
    GateName,
    Latency,
    Measure,
    Probe,
    ProbeName,
    Record,
)


class Figures(Record):
    """Fields of `Cell`. Each check gives those that it measured."""

    method: Method | None = None
    build: Build | None = None
    failing_batch: int | None = None
    accuracy: Accuracy | None = None
    determinism: dict[ProbeName, Probe] | None = None
    latency: Latency | None = None
    gates: dict[GateName, Measure] | None = None
    audit: Audit | None = None
    tested: dict[str, tuple[str, str]] | None = None


class CheckResult(Record):
    check: Check
    figures: Figures = Figures()
    findings: list[Finding] = []
    failure: Failure | None = None
    """Ends the cell: its remaining checks are missed."""


def made(name: CheckName, count: int, unless: str | None = None) -> Check:
    """`unless` is a reason why the check proves nothing after all."""
    return Check(name=name, state="missed" if unless else "made", reason=unless, count=count)


def missed(name: CheckName, reason: str) -> CheckResult:
    return CheckResult(check=Check(name=name, state="missed", reason=reason))


def not_applicable(name: CheckName, reason: str) -> CheckResult:
    return CheckResult(check=Check(name=name, state="not-applicable", reason=reason))


def ended(name: CheckName, failure: Failure) -> CheckResult:
    return missed(name, failure.text).replace(failure=failure)


def findings_of(failure: Failure) -> list[Finding]:
    """None for what is not the release's fault."""
    kind: FindingKind = "fallback" if failure.cause == "fallback" else "failed"
    return [Finding(kind=kind, severity="fail", message=failure.text)] if failure.status == "failed" else []


def happened_once(finding: Finding) -> Finding:
    return finding.replace(severity="warning", message=f"{finding.message} It worked when tried again.")


def figures_of(results: Iterable[CheckResult]) -> Figures:
    """A later check may add to what an earlier one measured."""
    return Figures(
        **{name: value for result in results for name, value in result.figures if value is not None}
    )


def failing_kinds(findings: Iterable[Finding]) -> set[FindingKind]:
    return {finding.kind for finding in findings if finding.severity == "fail"}
