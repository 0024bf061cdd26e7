"""A cell that ran, with what its checks have found so far."""

from dataclasses import dataclass, replace

from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.checks.execution import Execution
from trtmatrix.core.cells import CellId
from trtmatrix.core.check_result import CheckResult, Figures, failing_kinds, figures_of
from trtmatrix.core.results import WRONG, FindingKind
from trtmatrix.judge.evidence import Limits
from trtmatrix.runtime.ready import ReadyCell


@dataclass(frozen=True, eq=False)
class CheckedCell:
    ready: ReadyCell
    expected: Expectation
    execution: Execution
    limits: dict[str, Limits]
    results: tuple[CheckResult, ...]
    builds: int = 1
    """How many of its builds take part in the timing rounds."""

    @property
    def id(self) -> CellId:
        return self.ready.id

    @property
    def baseline(self) -> str | None:
        return self.ready.plan.baseline

    @property
    def figures(self) -> Figures:
        return figures_of(self.results)

    @property
    def faults(self) -> set[FindingKind]:
        return failing_kinds(finding for result in self.results for finding in result.findings)

    @property
    def is_wrong(self) -> bool:
        return not self.faults.isdisjoint(WRONG)

    @property
    def accuracy(self) -> CheckResult:
        return next(result for result in self.results if result.check.name == "accuracy")

    def judged(self, accuracy: CheckResult) -> CheckedCell:
        """With this in place of its accuracy check."""
        return replace(
            self, results=tuple(accuracy if each is self.accuracy else each for each in self.results)
        )

    def adding(self, *results: CheckResult) -> CheckedCell:
        return replace(self, results=(*self.results, *results))
