"""Builds a cell and has one process run all its inputs. The other checks judge what that leaves."""

import shutil
from pathlib import Path

from trtmatrix.checks.accuracy.expectation import Expectation
from trtmatrix.checks.accuracy.stale import ALTERED, altered_inputs
from trtmatrix.checks.rows import RowProbe, row_probes
from trtmatrix.core.check_result import CheckResult, Figures, ended, made
from trtmatrix.core.errors import FailureError
from trtmatrix.core.results import Build, ProbeName, Record
from trtmatrix.judge.determinism import ProcessRuns
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.runtime.runner import Facts, ModelRunner
from trtmatrix.runtime.tested import tested_files
from trtmatrix.worker.repeats import Run


class Execution(Record):
    """What the cell's first process showed, beside its outputs."""

    process: ProcessRuns
    concurrent: list[list[Run]] | str
    """Each round's runs, or why there were none."""
    rows: dict[ProbeName, RowProbe | str]
    captures_graph: bool
    facts: Facts


def execute(
    context: RunContext, cell: ReadyCell, expected: Expectation
) -> tuple[CheckResult, Execution | None]:
    result, execution = _attempt(context, cell, expected, alone=False)
    # Only a worker that had the device to itself can be blamed for running out of memory.
    if result.failure and result.failure.cause == "memory":
        result, execution = _attempt(context, cell, expected, alone=True)
    built = context.builds.build(cell, 0).folder if result.figures.build else None
    figures = result.figures.replace(tested=tested_files(cell, built, context.cache))
    if cell.job.prebuilt:
        figures = figures.replace(method=None)
        if result.failure and not built:  # A damaged file can crash the runtime that reads it.
            result = ended("execution", result.failure.replace(cause="unavailable"))
    return result.replace(figures=figures, findings=[*cell.findings, *result.findings]), execution


def repeat(
    cell: ReadyCell, expected: Expectation, runner: ModelRunner, build: int, times: int, seconds: float
) -> ProcessRuns:
    """Ask for it first after loading, so that the process's first call is one of the runs."""
    keep = cell.classes / f"build-{build}"
    return ProcessRuns(
        build=build, runs=runner.repeat(cell.sample, keep, expected.checker.ignored, times, seconds)
    )


def _attempt(
    context: RunContext, cell: ReadyCell, expected: Expectation, alone: bool
) -> tuple[CheckResult, Execution | None]:
    plan, method, build, index = cell.plan, cell.job.method, None, None
    check, ran_all = made("execution", len(cell.dataset.batches)), False
    try:
        folder, build, _ = context.builds.build(cell, 0)
        rows = row_probes(cell, expected.checker, context.cache)
        altered = altered_inputs(cell, expected.checker)
        shutil.rmtree(cell.results, ignore_errors=True)
        with (
            context.devices.room(cell.guessed_need, alone=alone),
            context.board.doing(cell.id, "running"),
            cell.runner() as runner,
        ):
            runner.load(cell.job, folder)
            process = repeat(cell, expected, runner, 0, plan.determinism.repeats, plan.seconds_for("repeats"))
            for index, batch in enumerate(cell.dataset.batches):
                runner.run(batch.inputs, cell.outputs(index))
            index, ran_all, facts = None, True, runner.facts()
            if altered:
                runner.run(altered, cell.outputs(ALTERED))
            build = build or Build(seconds=runner.load_seconds)
            for name, probe in rows.items():
                if isinstance(probe, RowProbe):
                    runner.run(probe.inputs, cell.outputs(name))
            other = altered or next((batch.inputs for batch in cell.dataset.batches[1:]), None)
            concurrent = _run_concurrently(cell, expected, runner, other)
            captures = runner.capture(cell.sample)
    except FailureError as error:
        figures = Figures(method=method, build=build, failing_batch=index)
        result = ended("execution", error.failure).replace(figures=figures)
        # One that fails only in the probes can run the model: as a baseline it is lost, and not outdone.
        return result.replace(check=check) if ran_all else result, None
    build = build.replace(memory_bytes=facts.memory_bytes or facts.host_memory_bytes)
    return (
        CheckResult(check=check, figures=Figures(method=method, build=build), findings=facts.findings),
        Execution(process=process, concurrent=concurrent, rows=rows, captures_graph=captures, facts=facts),
    )


def _run_concurrently(
    cell: ReadyCell, expected: Expectation, runner: ModelRunner, other: Path | None
) -> list[list[Run]] | str:
    wanted, keep, ignore = cell.plan.determinism, cell.classes / "threads", expected.checker.ignored
    if wanted.threads < 2:
        return "one thread was asked for"
    seconds = cell.plan.seconds_for("rounds")
    return runner.repeat_concurrently(
        cell.sample, keep, ignore, wanted.threads, wanted.rounds, seconds, other
    )
