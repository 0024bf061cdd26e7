"""Warm workers that try one model after another, and are stopped when the time is up."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Self

from trtmatrix.core.cells import CellId
from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.runtime.context import RunContext
from trtmatrix.runtime.deadline import Deadline
from trtmatrix.runtime.ready import ReadyCell
from trtmatrix.runtime.references import References
from trtmatrix.runtime.runner import ModelRunner
from trtmatrix.store.runs import WORKER_LOG
from trtmatrix.worker.backend import Job


class TrialSession:
    """The workers and scratch files of one search. Its methods raise FailureError, or OutOfTimeError."""

    def __init__(self, context: RunContext, deadline: Deadline) -> None:
        self.context, self.deadline = context, deadline
        self.builds: Counter[CellId] = Counter()
        self._scratch = Path(tempfile.mkdtemp(prefix="trials-", dir=context.scratch))
        self._runners: dict[Hashable, ModelRunner] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave_the_device()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def leave_the_device(self) -> None:
        """Workers start again when they are needed."""
        for runner in self._runners.values():
            runner.close()

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def references(self, folder: Path) -> References:
        return self.context.references.within(folder, self.deadline)

    def runner(self, cell: ReadyCell, number: int = 0) -> ModelRunner:
        fresh = ModelRunner(
            cell.environment.spawner, self._scratch / WORKER_LOG, cell.variables, self.deadline
        )
        return self._runners.setdefault((cell.id, number), fresh)

    def loaded(self, cell: ReadyCell, number: int = 0) -> ModelRunner:
        """With the engine that a run has built for the cell."""
        runner = self.runner(cell, number)
        if runner.job is not cell.job:
            runner.load(cell.job, self.context.builds.build(cell, 0).folder)
        return runner

    def run(self, cell: ReadyCell, job: Job, inputs: Path | None, outputs: Path) -> None:
        """Builds `job` in the cell's environment unless it is loaded. Without `inputs`, that is all."""
        runner, built = self.runner(cell), self._scratch / f"build-{id(self.runner(cell))}"
        try:
            if job is not runner.job:
                shutil.rmtree(built, ignore_errors=True)
                built.mkdir()
                self.builds[cell.id] += 1
                runner.build(job, built)
                if inputs:
                    runner.load(job, built)
            if inputs:
                runner.run(inputs, outputs)
        except FailureError as error:
            # A failed execution can leave the device in a state that fails the next one too.
            if error.failure.stage != "build":
                runner.close()
            if error.failure.cause == "unavailable":
                raise UnavailableError(str(error)) from error
            raise
