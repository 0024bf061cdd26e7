"""Runs graphs in a reference runtime and caches what they give."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from trtmatrix.core.errors import FailureError, UnavailableError
from trtmatrix.core.results import Failure
from trtmatrix.core.threads import Capacity, side_by_side
from trtmatrix.graph.staged import model_bytes
from trtmatrix.runtime.deadline import Deadline
from trtmatrix.runtime.environments import LiveEnvironment
from trtmatrix.runtime.runner import Extra, ModelRunner
from trtmatrix.store.cache import Cache
from trtmatrix.worker.backend import Job

# Beyond these, an idle worker gives up its model for the next. Busy ones wait for room in as many bytes.
_MOST_IDLE, _MOST_IDLE_BYTES = 6, 1 << 30
_QUICKER_THAN_A_NEW_WORKER_S = 0.05
# Large tensors spend more time in page faults than in arithmetic.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class NoReferenceError(Exception):
    """The reference runtime cannot run this graph."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.text)
        self.failure = failure


class ReferenceRuntime:
    """Its workers are never timed, so each serves one graph after another."""

    def __init__(self, start: Callable[[], LiveEnvironment], scratch: Path) -> None:
        self.start, self.scratch = start, scratch
        self._idle: dict[ModelRunner, int] = {}
        """With the size of the model that each holds, the longest idle first."""
        self._choosing, self._memory = threading.Lock(), Capacity()

    @contextmanager
    def loaded(self, model: Path, deadline: Deadline | None, origin: Path | None) -> Iterator[ModelRunner]:
        """A model without external data of its own borrows that of its `origin`."""
        live, size = self.start(), model_bytes(model)
        options = live.options | {"optimize": False}
        if data := next((file for file in (model, origin or model) if any(file.parent.glob("*.data"))), None):
            options["weights"], size = str(data.parent), model_bytes(data)
        job = Job(str(model), "fp32", live.description.precisions["fp32"][0], options=options)
        with self._memory.share(size / _MOST_IDLE_BYTES):
            log = self.scratch / "reference.log"
            runner = self._take(job, size) or ModelRunner(live.spawner, log, _HUGE_PAGES)
            runner.deadline = deadline
            try:
                if runner.job != job:
                    runner.load(job, self.scratch)
                yield runner
            finally:
                with self._choosing:
                    self._idle[runner] = size

    def close_idle(self) -> None:
        with self._choosing:
            idle, self._idle = self._idle, {}
        side_by_side(ModelRunner.close, idle)

    def _take(self, job: Job, size: int) -> ModelRunner | None:
        with self._choosing:
            idle = self._idle
            crowded = len(idle) >= _MOST_IDLE or sum(idle.values()) + size > _MOST_IDLE_BYTES
            fitting = [runner for runner in idle if runner.job == job] or [
                runner for runner in idle if crowded or runner.load_seconds < _QUICKER_THAN_A_NEW_WORKER_S
            ]
            if fitting:
                del idle[fitting[0]]
            return next(iter(fitting), None)


class Source(Protocol):
    def outputs(self, inputs: Path) -> Path:
        """Raises NoReferenceError."""


class Evaluator:
    """One model in one reference runtime. It is made and loaded only if the cache lacks a result."""

    def __init__(
        self,
        runtime: ReferenceRuntime,
        cache: Cache,
        key: object,
        model: Callable[[], Path],
        deadline: Deadline | None,
        origin: Path | None = None,
    ) -> None:
        self._runtime, self._cache, self._key, self._model = runtime, cache, key, model
        self._deadline, self._origin = deadline, origin
        self._turn = threading.Lock()
        self._refusal: NoReferenceError | None = None

    def outputs(self, inputs: Path, extra: Extra = None) -> Path:
        """`inputs` lies in the cache, so its path stands for its content."""

        def make(folder: Path) -> None:
            with self._turn, tempfile.TemporaryDirectory(dir=self._runtime.scratch) as written:
                for file in self._run(inputs, Path(written), extra).iterdir():
                    shutil.move(file, folder)

        return self._cache.entry("references", (self._key, inputs, extra), make)

    def _run(self, inputs: Path, outputs: Path, extra: Extra) -> Path:
        if self._refusal:
            raise self._refusal
        try:
            with self._runtime.loaded(self._model(), self._deadline, self._origin) as runner:
                return runner.run(inputs, outputs, extra)
        except FailureError as error:
            if error.failure.cause in ("unavailable", "memory"):
                raise UnavailableError(f"the reference could not be computed: {error}") from error
            refusal = NoReferenceError(error.failure)
            if error.failure.stage == "load":
                self._refusal = refusal
            raise refusal from error
