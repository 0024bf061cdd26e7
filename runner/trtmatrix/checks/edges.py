"""Runs the smallest and the largest shapes of the user's profiles, which their data seldom reaches."""

from dataclasses import replace

from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.core.check_result import CheckResult, made, missed, not_applicable
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.results import Finding
from trtmatrix.prepare.profiles import edge_batches
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.evaluator import NoReferenceError
from trtmatrix.runtime.ready import ReadyCell


def check_edges(context: RunContext, cell: ReadyCell, expected: Expectation) -> CheckResult:
    # `expected:` outputs are for the user's inputs only.
    checker = replace(expected.checker, source=expected.checker.source or expected.checker.on_any_inputs)
    edges = []
    for batch in edge_batches(cell.plan.model, cell.dataset, context.cache) if checker.source else ():
        try:
            checker.truth(batch)
        except NoReferenceError:
            continue
        except UnavailableError as error:
            return missed("profile", f"The reference could not run {batch.name}: {error}")
        edges.append(batch)
    if not edges:
        return not_applicable("profile", "it has no other shapes that the reference can run")
    folder, findings = context.builds.build(cell, 0).folder, list[Finding]()
    with context.devices.room(cell.guessed_need), cell.runner() as runner:
        for index, batch in enumerate(edges):
            try:
                if runner.job is None:
                    runner.load(cell.job, folder)
                runner.run(batch.inputs, cell.outputs(f"edge-{index}"))
            except FailureError as error:
                if error.failure.status != "failed" or error.failure.cause == "memory":
                    return missed("profile", f"It could not run {batch.name}: {error}")
                findings.append(Finding(kind="failed", severity="fail", message=f"At {batch.name}: {error}"))
                runner.close()
    for index, batch in enumerate(edges) if not findings else ():
        for name, fault in checker.judge(batch, cell.got(f"edge-{index}"))[0].items():
            message = f"Output '{name}' {fault.text}, at {batch.name}."
            findings.append(Finding(kind=fault.kind, severity="fail", message=message, output=name))
    return CheckResult(check=made("profile", len(edges)), findings=findings)
