"""One cell's way through a run, up to the point where it is compared with others."""

from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from trtmatrix.checks.accuracy.check import check_accuracy, compute_ahead
from trtmatrix.checks.accuracy.expectation import Expectation, expectation_of
from trtmatrix.checks.checked import CheckedCell
from trtmatrix.checks.edges import check_edges
from trtmatrix.checks.execution import Execution, execute
from trtmatrix.core.check_result import CheckResult, ended, findings_of, happened_once
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.results import WRONG, Check, Failure, Finding, Record
from trtmatrix.core.threads import in_background
from trtmatrix.judge.evidence import Limits
from trtmatrix.pipeline.journal import Journal
from trtmatrix.runtime.context import CHECKED, RunContext
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.runtime.references import ONNX_RUNTIME
from trtmatrix.store.cache import content_digest, digest

# A second build shows how much builds differ. It is made unasked where it costs no more than this.
_QUICK_BUILD_S = 30


class _Alone(Record, ser_json_inf_nan="constants"):
    """What `--resume` keeps of a cell whose group has not finished."""

    results: tuple[CheckResult, ...]
    execution: Execution | None = None
    limits: dict[str, Limits] = {}

    @property
    def failure(self) -> Failure | None:
        return self.results[-1].failure

    @property
    def faults(self) -> list[Finding]:
        """A failure of its own, or wrong results."""
        if self.failure:
            return findings_of(self.failure)
        return [each for each in self.results[-1].findings if each.kind in WRONG and each.severity == "fail"]

    @property
    def checks(self) -> list[Check]:
        return [result.check for result in self.results]


def run_cell(context: RunContext, cell: ReadyCell) -> CheckedCell | tuple[CheckResult, ...]:
    """Builds it and checks it alone. For a cell that cannot go on, only the results."""
    expected, wanted = expectation_of(context, cell), 1 if cell.job.prebuilt else cell.plan.determinism.builds
    journal, key = Journal(cell.scratch / CHECKED, _Alone), key_of(cell)
    early = in_background(partial(_build, context, cell, wanted))
    if (alone := journal.read(key)) is None:
        alone = _check(context, cell, expected)
        # Only a fault that repeats may spare a candidate the comparison with its baseline.
        if cell.plan.is_only_baseline and alone.faults:
            if alone.failure:
                cell = replace(cell)  # A new cell to the build queue, which remembers failures.
            alone = _check_again(context, cell, expected, alone)
        journal.keep(key, alone, [alone])
    early.exception()
    if alone.execution is None:
        return alone.results
    checked = CheckedCell(cell, expected, alone.execution, alone.limits, alone.results)
    if cell.plan.model.profiles:
        checked = checked.adding(check_edges(context, cell, expected))
    try:
        return replace(checked, builds=_build(context, cell, wanted or (2 if checked.faults else None)))
    except FailureError as error:
        return (*alone.results, ended("determinism", error.failure))


def key_of(cell: ReadyCell) -> str:
    """Covers all that the cell's own results depend on."""
    plan = cell.plan
    code = [content_digest(metric.python) for metric in plan.model.metrics if metric.python]
    data = cell.model.digest, cell.dataset.digest
    settings = plan.model, plan.determinism.model_dump(), plan.baseline
    return digest(version("trtmatrix"), ONNX_RUNTIME, cell.key, data, code, settings)


def _check(context: RunContext, cell: ReadyCell, expected: Expectation) -> _Alone:
    ahead = in_background(lambda: compute_ahead(cell, expected))
    try:
        executed, execution = execute(context, cell, expected)
        if execution is None:
            return _Alone(results=(executed,))
        accuracy, limits = check_accuracy(cell, expected)
        return _Alone(results=(executed, accuracy), execution=execution, limits=limits)
    except UnavailableError as error:
        return _Alone(
            results=(ended("accuracy", Failure(stage="start", cause="unavailable", text=str(error))),)
        )
    finally:
        wait([ahead], timeout=context.settings.budgets.step)


def _check_again(context: RunContext, cell: ReadyCell, expected: Expectation, first: _Alone) -> _Alone:
    again = _check(context, cell, expected)
    if again.failure and not first.failure:  # That has not happened twice yet either.
        again = _check(context, cell, expected)
    if again.failure or again.faults:
        return again
    executed, accuracy = again.results
    findings = [*executed.findings, *map(happened_once, first.faults)]
    return again.replace(results=(executed.replace(findings=findings), accuracy))


def _build(context: RunContext, cell: ReadyCell, wanted: int | None) -> int:
    first = context.builds.build(cell, 0)
    count = 1 if first.record is None else wanted or (2 if first.seconds_from_nothing < _QUICK_BUILD_S else 1)
    for index in range(1, count):
        context.builds.build(cell, index)
    return count
