"""The one way to drive a worker."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from trtmatrix.core.cells import Method, Precision
from trtmatrix.core.errors import FailureError
from trtmatrix.core.log import log
from trtmatrix.core.results import LAYERS, Build, Failure, Finding, Layer
from trtmatrix.runtime.deadline import Deadline
from trtmatrix.runtime.spawner import Worker, WorkerSpawner
from trtmatrix.worker.backend import Job
from trtmatrix.worker.gpu_use import Use
from trtmatrix.worker.repeats import Run

Extra = dict[str, list[float]] | None
"""Further inputs, as FP32 values by name."""


class Description(BaseModel):
    """What `Backend.describe` reports."""

    versions: dict[str, str]
    precisions: dict[Precision, list[Method]]
    builds: Literal["none", "timed", "untimed"]
    env: dict[Precision, dict[str, str]] = {}


class Facts(BaseModel):
    """What `Engine.facts` reports."""

    host_memory_bytes: int
    memory_bytes: int | None = None
    findings: list[Finding] = []
    timing_env: dict[str, str] = {}


class ModelRunner:
    """Starts its worker when it needs one. Requests raise FailureError, or OutOfTimeError."""

    def __init__(
        self,
        spawner: WorkerSpawner,
        log_file: Path,
        env: Mapping[str, str] | None = None,
        deadline: Deadline | None = None,
        turn: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """Each request is made inside a `turn`."""
        self._turn = turn
        self._spawner, self._log_file, self._env, self.deadline = spawner, log_file, env, deadline
        self._worker: Worker | None = None
        self.job: Job | None = None
        """The one that is loaded."""
        self.load_seconds = 0.0

    def describe(self, options: Mapping[str, object]) -> Description:
        return Description.model_validate(self._call("describe", options=options))

    def build(self, job: Job, folder: Path) -> Build:
        self.job = None
        built = self._call("build", job=asdict(job), folder=folder)
        return Build(
            **built | {"options": {key: str(value) for key, value in built.get("options", {}).items()}}
        )

    def load(self, job: Job, folder: Path) -> None:
        self.job = None
        self.load_seconds = self._call("load", job=asdict(job), folder=folder)["seconds"]
        self.job = job

    def keep_compiled(self, folder: Path) -> None:
        self._call("keep_compiled", folder=folder)

    def run(self, inputs: Path, outputs: Path, extra: Extra = None) -> Path:
        self._call("run", inputs=inputs, outputs=outputs, extra=extra)
        return outputs

    def repeat(
        self, inputs: Path, keep: Path, ignore: Sequence[str], times: int, seconds: float
    ) -> list[Run]:
        """Where every run fails, the model does: that is no question of repeatability."""
        runs = self._redacted(
            self._call("repeat", inputs=inputs, keep=keep, ignore=ignore, times=times, seconds=seconds)
        )
        if all(error for _, error in runs):
            self.run(inputs, keep / "again")
            raise FailureError(
                Failure(stage="inference", cause="error", text=f"Inference failed: {runs[0][1]}")
            )
        return runs

    def repeat_concurrently(
        self,
        inputs: Path,
        keep: Path,
        ignore: Sequence[str],
        threads: int,
        rounds: int,
        seconds: float,
        other: Path | None,
    ) -> list[list[Run]] | str:
        """Each round's runs, or why there is no room for more contexts. One more thread runs `other`."""
        arguments = {"threads": threads, "rounds": rounds, "seconds": seconds, "other": other}
        try:
            reply = self._call("repeat_concurrently", inputs=inputs, keep=keep, ignore=ignore, **arguments)
        except FailureError as error:
            if self._worker and error.failure.cause == "unavailable":
                return error.failure.text
            raise
        return [self._redacted(runs) for runs in reply]

    def facts(self) -> Facts:
        facts = Facts.model_validate(self._call("facts"))
        facts.findings = [
            each.replace(message=self.start().redacted(each.message)) for each in facts.findings
        ]
        return facts

    def layers(self, inputs: Path) -> list[Layer]:
        return LAYERS.validate_python(self._call("layers", inputs=inputs))

    def pin(self, processors: Sequence[int]) -> None:
        self._call("pin", processors=processors)

    def capture(self, inputs: Path) -> bool:
        return bool(self._call("capture", inputs=inputs))

    def time(self, inputs: Path, iterations: int, graph: bool) -> dict[str, list[float]]:
        return dict(self._call("time", inputs=inputs, iterations=iterations, graph=graph))

    def sustain(self, inputs: Path, contexts: int, seconds: float, graph: bool) -> float:
        return float(self._call("sustain", inputs=inputs, contexts=contexts, seconds=seconds, graph=graph))

    def exercise(self, batches: Sequence[Path], calls: int) -> int:
        return int(self._call("exercise", batches=batches, calls=calls))

    def growth(self, inputs: Path, calls: int) -> int:
        return int(self._call("growth", inputs=inputs, calls=calls))

    def peak_bytes(self) -> int:
        return int(self._call("peak_bytes"))

    def take_turns(self, on_gpu_use: Callable[[Use], None]) -> None:
        """From now on the caller decides when the worker has the GPU."""
        self._turn, self.start().on_gpu_use = nullcontext, on_gpu_use

    def start(self) -> Worker:
        self._worker = self._worker or self._spawner.worker(self._log_file, self._env)
        return self._worker

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = self.job = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, request: str, **arguments: object) -> Any:
        within, worker = self.deadline.seconds_left() if self.deadline else None, self.start()
        try:
            with self._turn():
                return worker.call(request, within, **arguments)
        except FailureError as error:
            log.debug("%s: %s: %s", self._log_file.parent.name, request, error)
            if not worker.alive:
                self.close()
            if self.deadline:
                self.deadline.seconds_left()
            raise

    def _redacted(self, runs: list[Run]) -> list[Run]:
        return [(digest, error and self.start().redacted(error)) for digest, error in runs]
